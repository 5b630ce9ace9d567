"""Tells a lack of descriptors, memory or disk from a fault of a recording or a peer."""

from __future__ import annotations

import errno
import os
import socket
from contextlib import ExitStack

_ERRNOS = (errno.EMFILE, errno.ENFILE, errno.ENOMEM, errno.ENOBUFS, errno.ENOSPC, errno.EDQUOT)


def shortage(error: BaseException | None) -> str | None:
    """What ran out, if that is behind this error, however it has been wrapped since."""
    while error is not None:
        if isinstance(error, MemoryError):
            return "out of memory"
        number: int = getattr(error, "errno", 0)
        if number in _ERRNOS:
            return os.strerror(number) + " (see `ulimit -n`)" * (number == errno.EMFILE)
        error = error.__cause__ or error.__context__
    return None


def require_descriptors(count: int = 1) -> None:
    """Raise `OSError` unless so many are free. For C libraries that hide this cause."""
    with ExitStack() as stack:
        for _ in range(count):
            stack.enter_context(socket.socket())


def cause(error: BaseException) -> str:
    """An unforeseen error in words."""
    return shortage(error) or f"{type(error).__name__}: {error}"
