"""Hidden folders for work in progress. Those that killed processes left are cleared away."""

from __future__ import annotations

import shutil
import socket
import sys
import tempfile
import time
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

PREFIX = ".dalas-partial-"

_OWN_PREFIX = f"{PREFIX}{zlib.crc32(socket.gethostname().encode()):08x}-"
_OTHER_HOSTS_S = 7 * 24 * 3600  # A shared disk may not show one host's locks to another.


@contextmanager
def scratch_folder(home: Path) -> Iterator[Path]:
    """An empty folder under `home`, which may be moved away. A lock marks it as in use."""
    for other in home.glob(f"{PREFIX}*"):
        with suppress(OSError):  # It is in use, or it is another user's.
            _remove_if_abandoned(other)
    root = Path(tempfile.mkdtemp(prefix=_OWN_PREFIX, dir=home))
    try:
        with (root / "lock").open("wb") as lock:
            with suppress(OSError):  # Where files cannot be locked, nothing is cleared either.
                _lock(lock)
            (root / "new").mkdir()
            yield root / "new"
    finally:
        shutil.rmtree(root, ignore_errors=True)


def _remove_if_abandoned(root: Path) -> None:
    started_here = root.name.startswith(_OWN_PREFIX) and (root / "new").exists()
    old = time.time() - root.stat().st_mtime > _OTHER_HOSTS_S
    if (started_here or old) and not root.is_symlink():
        with (root / "lock").open("ab") as lock:
            _lock(lock)
        shutil.rmtree(root)


def _lock(file: BinaryIO) -> None:
    """Raises OSError if it is taken. The system frees it when its holder ends, however that is."""
    if sys.platform == "win32":
        import msvcrt

        msvcrt.locking(file.fileno(), msvcrt.LK_NBLCK, 1)
    else:
        import fcntl

        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
