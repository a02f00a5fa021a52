"""Writing a file so that a failure or a kill never harms the one that it replaces."""

import fcntl
import itertools
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any


def is_open_as(path: str | os.PathLike[str], descriptor: int) -> bool:
    """Whether this is the file that is open under that number, as /dev/stdout is under 1."""
    try:
        return os.path.samestat(os.stat(path), os.fstat(descriptor))
    except OSError:
        return False


def check_destination(path: str | os.PathLike[str]) -> Path:
    target, folder = Path(path).resolve(), Path(path).parent.resolve()
    if is_open_as(path, 1) or is_open_as(path, 2) or folder == Path("/dev/fd").resolve():
        raise OSError(f"Cannot write {path}: it is an open stream, and to replace it would lose what it holds.")
    if not target.parent.is_dir():
        raise FileNotFoundError(f"Cannot write {path}: the folder {target.parent} does not exist.")
    if target.exists() and not target.is_file():
        raise OSError(f"Cannot write {path}: it is not a regular file.")
    if not os.access(target.parent, os.W_OK):
        raise PermissionError(f"Cannot write {path}: the folder {target.parent} is read-only.")
    return target


@contextmanager
def replacing(path: str | os.PathLike[str], mode: str = "wb", **options: Any) -> Iterator[IO[Any]]:
    """Like `open`, but the file takes the place of `path` only once it is whole and on disk."""
    target = check_destination(path)
    draft, descriptor = _new_draft(target)
    try:
        if target.exists():
            os.fchmod(descriptor, stat.S_IMODE(target.stat().st_mode))
        # On SMB shares a lock is mandatory, and no other descriptor may write.
        with open(descriptor, mode, closefd=False, **options) as stream:
            yield stream
        os.fsync(descriptor)
        if not is_open_as(draft, descriptor):
            raise OSError(f"Cannot write {path}: another process removed its draft.")
        draft.replace(target)
    finally:
        if is_open_as(draft, descriptor):
            draft.unlink()
        os.close(descriptor)


def _new_draft(target: Path) -> tuple[Path, int]:
    """A draft is locked while its writer lives, so the next writer can tell what a kill has left, and take its name."""
    numbers = itertools.count()
    while True:
        draft = target.with_name(f".{target.name[:100]}.{next(numbers)}.tmp")
        _remove_if_abandoned(draft)
        with suppress(FileExistsError):
            descriptor = os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o666)
            with suppress(OSError):  # some cluster file systems have no locks
                fcntl.flock(descriptor, fcntl.LOCK_EX)
            if is_open_as(draft, descriptor):
                return draft, descriptor
            os.close(descriptor)


def _remove_if_abandoned(draft: Path) -> None:
    with suppress(OSError), open(os.open(draft, os.O_WRONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "wb") as stream:
        fcntl.flock(stream, fcntl.LOCK_EX | fcntl.LOCK_NB)
        if is_open_as(draft, stream.fileno()):
            draft.unlink()
