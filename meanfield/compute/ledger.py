"""The record of the files that runs wrote in a folder. Nothing else there is ever replaced or removed.

Each line of written.jsonl is [path, checksum, link], and the last line for a path holds. A file is announced without
a checksum before it is written, so even a job that is killed leaves no file off the record.
"""

import json
import os
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, NamedTuple

LEDGER = "written.jsonl"
PARTIAL = ".meanfield-partial"
_BLOCK_BYTES = 1 << 22

_recording: list["Ledger"] = []


class Entry(NamedTuple):
    checksum: int | None  # None while the file is being written or removed
    link: str  # where its folder really lay, if a link led there


class Ledger:
    def __init__(self, root: Path) -> None:
        self.root = root
        self.entries: dict[Path, Entry] = {}
        self._changed = False
        for line in (root / LEDGER).read_bytes().splitlines() if (root / LEDGER).is_file() else []:
            with suppress(ValueError, TypeError):  # a line that a crash cut short
                name, *entry = json.loads(line)
                if not Path(name).is_absolute() and ".." not in Path(name).parts:
                    self.entries[root / name] = Entry(*entry)

    @staticmethod
    def covering(path: Path) -> "Ledger | None":
        """The ledger that this process is recording for a folder that holds `path`."""
        return next((ledger for ledger in _recording[::-1] if path.is_relative_to(ledger.root)), None)

    @contextmanager
    def recording(self) -> Iterator[None]:
        """Record what this process writes in the folder. The caller holds the folder's lock."""
        _recording.append(self)
        try:
            yield
        finally:
            _recording.remove(self)
            if self._changed:
                with suppress(OSError):  # the longer form is as good
                    self._rewrite()

    def under(self, folder: Path) -> list[Path]:
        return [path for path in self.entries if path.is_relative_to(folder)]

    def checksums(self, folder: Path) -> dict[Path, int]:
        """Of the files under `folder` that were written whole."""
        return {path: value for path in self.under(folder) if (value := self.entries[path].checksum) is not None}

    def wrote(self, path: Path) -> bool:
        """Whether a run wrote `path`, and no link has since taken its place or that of a folder above it."""
        return path in self.entries and not path.is_symlink() and self.entries[path].link == self._link(path)

    def is_unchanged(self, path: Path) -> bool:
        return self.wrote(path) and path.is_file() and self.entries[path].checksum in (None, checksum(path))

    def may_write(self, path: Path) -> bool:
        return not os.path.lexists(path) or self.is_unchanged(path)

    def adopt(self, checksums: Mapping[Path, int | None]) -> None:
        """Add entries, which reach the disk with the next note."""
        self.entries |= {path: Entry(value, self._link(path)) for path, value in checksums.items()}

    def note(self, checksums: Mapping[Path, int | None]) -> None:
        if not self._changed:
            self._rewrite()
        self._changed = True
        self.adopt(checksums)
        with (self.root / LEDGER).open("ab") as file:
            file.write(b"\n" + self._lines(checksums))
            file.flush()
            os.fsync(file.fileno())

    def move(self, source: Path, target: Path) -> None:
        self.note({target: self.entries[source].checksum})
        source.replace(target)
        self.remove([source])

    def disown(self, paths: Iterable[Path]) -> None:
        for path in list(paths):
            self.entries.pop(path, None)
        self._changed = True
        self._rewrite()

    def remove(self, paths: Iterable[Path]) -> None:
        """Remove those of `paths` that a run wrote, and the folders that this leaves empty."""
        ours = [path for path in paths if self.wrote(path) and not path.is_dir()]
        with suppress(OSError):  # on a full disk, removing is what helps
            if ours:
                self.note(dict.fromkeys(ours))
        for path in ours:
            for file in (path, path.with_name(path.name + PARTIAL)):
                with suppress(FileNotFoundError, NotADirectoryError):
                    file.unlink()
            del self.entries[path]
        for folder in sorted({up for path in ours for up in path.relative_to(self.root).parents[:-1]}, reverse=True):
            with suppress(OSError):
                (self.root / folder).rmdir()

    def _link(self, path: Path) -> str:
        real = os.path.realpath(path.parent)
        return "" if Path(real) == self.root.resolve() / path.parent.relative_to(self.root) else real

    def _lines(self, paths: Iterable[Path]) -> bytes:
        rows = ([path.relative_to(self.root).as_posix(), *self.entries[path]] for path in paths)
        return "".join(f"{json.dumps(row)}\n" for row in rows).encode()

    def _rewrite(self) -> None:
        replace_file(self.root / LEDGER, lambda file: file.write(self._lines(sorted(self.entries))))


def replace_file(path: Path, write: Callable[[IO[bytes]], object]) -> None:
    """Write a file so that a crash leaves either all of it or what was there before."""
    partial = path.with_name(path.name + PARTIAL)
    try:
        partial.unlink(missing_ok=True)
        with partial.open("x+b") as file:
            write(file)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def checksum(path: Path) -> int:
    crc = 0
    with path.open("rb") as file:
        while block := file.read(_BLOCK_BYTES):
            crc = zlib.crc32(block, crc)
    return crc


def damaged(checksums: Iterable[tuple[Path, int]]) -> Path | None:
    """The first of these files that is missing or has another checksum."""
    return next((path for path, value in checksums if not path.is_file() or checksum(path) != value), None)
