"""Write a file whole or not at all."""

import contextlib
import errno
import io
import os
import secrets
import shutil
import signal
import sys
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

# What `kill`, a scheduler and a closed terminal send. Windows has no SIGHUP.
_ENDING_SIGNALS = [each for each in signal.Signals if each.name in ("SIGTERM", "SIGHUP")]


def check_writable(path: str | os.PathLike[str]) -> None:
    """Raise the OSError that writing to `path` would, so that no long computation is spent first."""
    with _blamed_on(path):
        if not _is_stream(path):
            with _draft_beside(_destination(path)):
                pass


@contextlib.contextmanager
def atomic_write(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """Yield a binary file that takes the place of `path` only if every write and the block succeed."""
    with _blamed_on(path):
        if _is_stream(path):
            with open(path, "wb", buffering=0) as raw, _watched(raw) as file:
                yield file
            return
        destination = _destination(path)
        with _draft_beside(destination) as draft:
            if destination.exists():
                shutil.copymode(destination, draft)
            with open(draft, "wb", buffering=0) as raw:
                with _watched(raw) as file:
                    yield file
                os.fsync(raw.fileno())
            os.replace(draft, destination)


@contextlib.contextmanager
def standard_output() -> Iterator[BinaryIO]:
    """Yield standard output as a binary file whose failures are reported like any other's."""
    with _blamed_on("standard output"), _watched(sys.stdout.buffer) as file:
        yield file


class _Watcher(io.RawIOBase):
    """Passes writes on and remembers a failure, which some libraries hide or reword.

    It has no file descriptor, because NumPy would write to one itself and ignore a failure in the last block.
    """

    def __init__(self, target: BinaryIO) -> None:
        self.target = target
        self.failure: OSError | None = None

    def writable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return self.target.seekable()

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        return self.target.seek(offset, whence)

    def write(self, data: Any) -> int:
        if self.failure is not None:  # a library that is cleaning up need not fail again
            return len(data)
        try:
            count = self.target.write(data)
            self.target.flush()
        except OSError as error:
            self.failure = error
            raise
        return count


@contextlib.contextmanager
def _watched(target: BinaryIO) -> Iterator[BinaryIO]:
    watcher = _Watcher(target)
    try:
        with io.BufferedWriter(watcher) as file:
            yield file
    finally:
        if watcher.failure is not None:
            raise watcher.failure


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


@contextlib.contextmanager
def _draft_beside(destination: Path) -> Iterator[Path]:
    """A new empty file in the same folder, since a rename is atomic only within one file system.

    It is removed when the block ends, or when a signal ends the process.
    """
    draft = destination.with_name(f".{destination.name[:40]}.{secrets.token_hex(4)}.part")

    def remove_and_end(number: int, _: object) -> None:
        draft.unlink(missing_ok=True)
        signal.signal(number, signal.SIG_DFL)
        signal.raise_signal(number)

    with contextlib.ExitStack() as stack:
        # Only the main thread may set a handler, and a program's own handler is left in place.
        for number in _ENDING_SIGNALS if threading.current_thread() is threading.main_thread() else ():
            if signal.getsignal(number) == signal.SIG_DFL:
                stack.callback(signal.signal, number, signal.signal(number, remove_and_end))
        draft.touch(exist_ok=False)
        stack.callback(draft.unlink, missing_ok=True)
        yield draft


@contextlib.contextmanager
def _blamed_on(path: str | os.PathLike[str]) -> Iterator[None]:
    """Name the user's path in an OSError, in place of the draft or of nothing."""
    try:
        yield
    except OSError as error:
        if error.errno is None:
            raise
        raise OSError(error.errno, f"cannot write {os.fspath(path)}: {error.strerror}") from error
