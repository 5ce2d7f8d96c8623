"""The cache of compiled kernels, tried on a package of two small modules."""

import os
import shutil
import subprocess
import sys

import numba
import pytest

from meanfield.compute.compiling import compiled
from meanfield.compute.contents import digest

HELPERS = "from numba import njit\nOFFSET = 1\n@njit(inline='always')\ndef scaled(x):\n    return 2 * x\n"
KERNELS = (
    "from helpers import OFFSET, scaled\nfrom meanfield.compute.compiling import compiled\n"
    "@compiled()\ndef kernel(x):\n    return scaled(x) + OFFSET\nprint(kernel(10))\n"
)


def run(source, cache, **settings):
    """What the kernel gives, and whether it had to be compiled."""
    environment = os.environ | {"NUMBA_CACHE_DIR": str(cache), "PYTHONDONTWRITEBYTECODE": "1"} | settings
    done = subprocess.run([sys.executable, source / "kernels.py"], env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return int(done.stdout), "Compiling" in done.stderr


@pytest.fixture
def source(tmp_path):
    (tmp_path / "one").mkdir()
    (tmp_path / "one" / "helpers.py").write_text(HELPERS)
    (tmp_path / "one" / "kernels.py").write_text(KERNELS)
    return tmp_path / "one"


def test_an_entry_serves_the_same_source_anywhere_and_no_other(source, tmp_path):
    cache = tmp_path / "cache"
    assert run(source, cache) == (21, True)
    assert run(shutil.copytree(source, tmp_path / "two"), cache) == (21, False)
    assert run(source, cache, NUMBA_CPU_NAME="generic") == (21, True)
    (source / "helpers.py").write_text(HELPERS.replace("2 * x", "3 * x"))
    assert run(source, cache) == (31, True)


@pytest.mark.parametrize(
    "damage", [lambda _: b"", lambda data: data[:-9], lambda data: data[:99] + bytes(9) + data[108:]]
)
def test_a_damaged_entry_is_compiled_again(damage, tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))

    def misses():
        kernel = compiled()(lambda x: x + 1)
        assert kernel(1) == 2
        return kernel.stats.cache_misses.total()

    assert misses() == 1
    (entry,) = tmp_path.rglob("*.nbc")
    entry.write_bytes(damage(entry.read_bytes()))
    assert (misses(), misses()) == (1, 0)


def test_a_cache_that_cannot_be_written_is_done_without(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path / "file" / "cache"))
    assert compiled()(lambda x: x + 2)(1) == 3


def test_the_key_covers_closures_constants_options_and_the_fields_of_arguments():
    from collections import namedtuple

    def closure(factor, **options):
        inner = numba.njit(lambda x: factor * x)
        return compiled(**options)(lambda x: inner(x))

    def argument(*names):
        return numba.typeof(namedtuple("Pair", names)(1.0, 2.0))

    assert digest(closure(2)) == digest(closure(2))
    assert len({digest(closure(2)), digest(closure(3)), digest(closure(2.0)), digest(closure(2, fastmath=True))}) == 4
    assert digest(argument("a", "b")) != digest(argument("b", "a"))
