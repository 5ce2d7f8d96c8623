"""Compile kernels with numba, and keep their machine code on disk.

numba's own cache notices a change only in the file of the function that it cached, and its index is not safe to share.
Here each entry is one file, named by a digest of all that the kernel holds and of the processor. Any number of jobs,
nodes and versions can share the folder, and an entry that is damaged or cannot be written costs only a compilation.
"""

import os
import pickle
import sys
import uuid
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import llvmlite
import numba
import numpy as np
from numba.core import caching, compiler, serialize

from meanfield.compute.contents import digest
from meanfield.compute.launch import launched_rank


def compiled(**options: Any) -> Callable[[Callable[..., Any]], Any]:
    """numba's `njit`, cached on disk, and free of the interpreter's lock so that threads can share the work."""

    def compile_and_cache(function: Callable[..., Any]) -> Any:
        kernel = numba.njit(nogil=True, **options)(function)
        kernel._cache = _Cache(kernel)
        return kernel

    return compile_and_cache


def cache_folders() -> list[Path]:
    """Entries are read from any of these, and written to the first that allows it."""
    if numba.config.CACHE_DIR:
        return [Path(numba.config.CACHE_DIR, "meanfield")]
    users = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return [Path(parent, "meanfield") for parent in (f"{sys.prefix}/var/cache", users) if os.path.isabs(parent)]


class _Cache(caching.NullCache):
    def __init__(self, kernel: Any) -> None:
        self.kernel = kernel

    def load_overload(self, signature: Any, target: Any) -> Any:
        target.refresh()
        name = self._name(signature, target.codegen())
        for folder in cache_folders():
            with suppress(OSError, zlib.error):  # zlib's checksum finds a damaged entry
                reduced = pickle.loads(zlib.decompress((folder / name).read_bytes()))
                return compiler.CompileResult._rebuild(target, *reduced)
        _announce()
        return None

    def save_overload(self, signature: Any, result: Any) -> None:
        if result.library.has_dynamic_globals:  # the code holds addresses in this process
            return
        name, entry = self._name(signature, result.codegen), zlib.compress(serialize.dumps(result._reduce()), level=1)
        for folder in cache_folders():
            partial = folder / f"{uuid.uuid4().hex}.partial"
            try:
                folder.mkdir(parents=True, exist_ok=True)
                partial.write_bytes(entry)
                partial.replace(folder / name)
                return
            except OSError:
                with suppress(OSError):
                    partial.unlink()

    def _name(self, signature: Any, codegen: Any) -> str:
        versions = sys.implementation.cache_tag, numba.__version__, llvmlite.__version__, np.__version__
        settings = numba.config.BOUNDSCHECK, int(numba.config.OPT)
        processor = codegen.magic_tuple()
        return f"{self.kernel.__name__}-{digest(self.kernel, signature, processor, versions, settings)}.nbc"


@cache
def _announce() -> None:
    if launched_rank() == 0:
        message = "Compiling numerical kernels. This takes some seconds, once for each kind and degree of cell."
        print(message, file=sys.stderr, flush=True)
