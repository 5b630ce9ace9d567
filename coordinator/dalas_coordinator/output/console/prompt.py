"""Feeds the console from a terminal or a pipe."""

from __future__ import annotations

import contextlib
import io
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

from dalas_coordinator.output.console.commands import Console
from dalas_dsp.errors import DalasError, InputError


def converse(console: Console, history: Path, complain: Callable[[str], None]) -> int:
    """Run commands until the end. From a pipe, return the exit status of the first that failed."""
    interactive, status = sys.stdin.isatty(), 0
    piped = () if interactive else io.TextIOWrapper(sys.stdin.buffer, "utf-8-sig", "replace")
    for line in _typed(console, history) if interactive else piped:
        try:
            console.execute(line)
        except (DalasError, OSError) as error:
            complain(str(error))
            status = status or (2 if isinstance(error, InputError) else 1)
        except KeyboardInterrupt as interruption:
            if not interactive or interruption.args:  # With an argument, it is a signal to end.
                raise
            complain("interrupted")
        if console.finished:
            break
    return 0 if interactive else status


def _typed(console: Console, history: Path) -> Iterator[str]:
    from prompt_toolkit import PromptSession
    from prompt_toolkit.completion import NestedCompleter
    from prompt_toolkit.history import FileHistory
    from prompt_toolkit.patch_stdout import patch_stdout

    stored = None
    with contextlib.suppress(OSError):  # Without a home folder, history lasts until quit.
        history.parent.mkdir(parents=True, exist_ok=True)
        history.touch(0o600)
        stored = FileHistory(history)
    completer = NestedCompleter.from_nested_dict(console.completions())
    session = PromptSession[str]("dalas> ", history=stored, completer=completer)
    print("Type `round` to start one, or `help`.")
    while True:
        try:
            with patch_stdout(raw=True):  # A stream's lines then go above the prompt.
                line = session.prompt()
            yield line
        except KeyboardInterrupt as interruption:
            if interruption.args:
                raise
        except EOFError:
            return
