"""The `dalas` command. A command's module is imported only when it is needed."""

from __future__ import annotations

import gc
import io
import os
import signal
import sys
from importlib import import_module
from typing import NoReturn

import click

from dalas.cli.options import complain
from dalas_dsp.errors import DalasError, InputError
from dalas_dsp.threads import ONE_THREAD

_MODULES = {
    "demo": "demo",
    "run": "run",
    "track": "track",
    "live": "live",
    "edit": "edit",
    "transcribe": "edit",
    "check": "run",
    "devices": "devices",
    "settings": "run",
    "simulate": "simulate",
    "score": "score",
    "sweep": "sweep",
    "beamform": "beamform",
    "beamformit": "beamform",
    "console": "deploy",
    "keys": "deploy",
    "node": "deploy",
    "compose": "deploy",
}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_MODULES)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _MODULES:
            return None
        command: click.Command = getattr(import_module(f"dalas.cli.{_MODULES[cmd_name]}"), cmd_name)
        return command


@click.group(
    cls=_Commands,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(package_name="dalas-wasn")
def dalas() -> None:
    """Count, locate, separate and follow speakers with a network of microphones."""


def main(args: list[str] | None = None) -> NoReturn:
    """Exit 0 on success, 2 for bad input, 1 for a failed run and 130 when interrupted."""
    gc.set_threshold(100_000)  # Imports make many objects and no garbage.
    for name, value in ONE_THREAD.items():
        os.environ.setdefault(name, value)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):  # Windows gives files and pipes a legacy encoding.
            encoding = stream.encoding if stream.isatty() else "utf-8"
            stream.reconfigure(encoding=encoding, errors="backslashreplace")
    for name in ("SIGTERM", "SIGHUP"):  # Clean up as after Ctrl-C, unless nohup ignores it.
        if (number := getattr(signal, name, None)) and signal.getsignal(number) == signal.SIG_DFL:
            signal.signal(number, _interrupt)
    try:
        sys.exit(dalas.main(args, "dalas", standalone_mode=False) or 0)
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        sys.exit(2)
    except click.ClickException as error:
        _fail(error.format_message(), error.exit_code)
    except (DalasError, OSError, MemoryError) as error:
        _fail(str(error) or "out of memory", 2 if isinstance(error, InputError) else 1)
    except click.Abort:
        _fail("interrupted", 130)
    finally:
        gc.freeze()  # Spares the exit a last search for garbage.


def _interrupt(number: int, _: object) -> NoReturn:
    raise KeyboardInterrupt(number)


def _fail(message: str, status: int) -> NoReturn:
    complain(message)
    sys.exit(status)
