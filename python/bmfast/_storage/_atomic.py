"""Write a file whole or not at all."""

import contextlib
import errno
import os
import secrets
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO


def check_writable(path: str | os.PathLike[str]) -> None:
    """Raise the OSError that writing to `path` would, so that no long computation is spent first."""
    with _blamed_on(path):
        if not _is_stream(path):
            _draft_beside(_destination(path)).unlink()


@contextlib.contextmanager
def atomic_write(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """Yield a binary file that takes the place of `path` only if the block ends without an exception."""
    with _blamed_on(path):
        if _is_stream(path):
            with open(path, "wb") as file:
                yield file
            return
        destination = _destination(path)
        draft = _draft_beside(destination)
        try:
            if destination.exists():
                shutil.copymode(destination, draft)
            with open(draft, "wb") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            os.replace(draft, destination)
        finally:
            draft.unlink(missing_ok=True)


def _is_stream(path: str | os.PathLike[str]) -> bool:
    """Whether this is a pipe or a device, which a rename would destroy."""
    return Path(path).is_fifo() or Path(path).is_char_device()


def _destination(path: str | os.PathLike[str]) -> Path:
    """The file to replace: a link's target, so that the link survives."""
    destination = Path(os.path.realpath(path))
    if destination.is_dir() or os.fspath(path).endswith(os.sep):
        raise OSError(errno.EISDIR, "it names a folder, not a file")
    if not destination.parent.is_dir():
        raise OSError(errno.ENOENT, "its folder does not exist")
    if destination.exists() and not os.access(destination, os.W_OK):
        raise OSError(errno.EACCES, "the file is read-only")
    return destination


def _draft_beside(destination: Path) -> Path:
    """A new empty file in the same folder, since a rename is atomic only within one file system."""
    draft = destination.with_name(f".{destination.name[:40]}.{secrets.token_hex(4)}.part")
    draft.touch(exist_ok=False)
    return draft


@contextlib.contextmanager
def _blamed_on(path: str | os.PathLike[str]) -> Iterator[None]:
    """Name the user's path in an OSError, in place of the draft or of nothing."""
    try:
        yield
    except OSError as error:
        if error.errno is None:
            raise
        raise OSError(error.errno, f"cannot write {os.fspath(path)}: {error.strerror}") from error
