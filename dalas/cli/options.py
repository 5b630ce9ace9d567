"""Options and output that the commands about a network share."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar, cast

import click

from dalas.local.processes import NodeProcesses
from dalas_dsp.errors import InputError

if TYPE_CHECKING:
    from rich.console import Console, RenderableType

    from dalas.api.rounds import RoundOptions
    from dalas_coordinator.results import Outcome

F = TypeVar("F", bound=Callable[..., Any])


def _together(*decorators: Callable[[Any], Any]) -> Callable[[F], F]:
    def decorate(command: F) -> F:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return decorate


network_argument = click.argument("network", type=Path)
inputs_argument = click.argument(
    "inputs", metavar="NETWORK | FILE...", nargs=-1, required=True, type=Path
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
force_option = click.option("--force", is_flag=True, help="Replace an earlier output.")
report_option = click.option("--report/--no-report", default=True, help="Write report.html.")
separation_option = click.option(
    "--separation",
    type=click.Choice(["local", "cooperative", "none"]),
    help="Extract voices at the best node alone [default for measured arrays, and between "
    "hosts], with its neighbours' audio [default otherwise], or not.",
)
set_option = click.option(
    "--set", "changes", multiple=True, metavar="KEY=VALUE", help="See `dalas settings`."
)
audio_dir_option = click.option(
    "--audio-dir", type=Path, metavar="DIR", help="Take the recordings from here."
)
keys_option = click.option(
    "--keys", type=Path, metavar="DIR", help="Keys for nodes that have an address."
)
truth_option = click.option(
    "--truth", type=Path, metavar="DIR", help="A truth to draw in the report."
)
needed_out_option = click.option(
    "--out", required=True, type=Path, metavar="DIR", help="The folder to write."
)
keep_option = click.option(
    "--keep", type=Path, metavar="DIR", help="Keep what this machine's sound cards hear, in here."
)
settings_options = _together(
    click.option("--preset", type=click.Choice(["robust", "paper"]), help="[default: robust]"),
    click.option("--speakers", metavar="N", help="How many people speak, if known."),
    set_option,
)
reach_options = _together(
    audio_dir_option,
    click.option("--in-process", is_flag=True, help="Run all nodes in this process."),
    keys_option,
    click.option(
        "--radio",
        multiple=True,
        metavar="KEY=VALUE",
        help="Simulate wireless links in this process, such as loss=0.1 or deaths.n03=0.5.",
    ),
)
window_options = _together(
    click.option("--from", "from_s", type=float, metavar="S", help="Start of the time window."),
    click.option("--to", "to_s", type=float, metavar="S", help="End of the time window."),
)
round_options = _together(
    inputs_argument,
    settings_options,
    window_options,
    reach_options,
    force_option,
    report_option,
    truth_option,
    json_option,
)


def out_option(default: str) -> Callable[[F], F]:
    return click.option(
        "--out",
        default=default,
        show_default=True,
        type=Path,
        metavar="DIR",
        help="The folder to write.",
    )


def assignments(texts: Iterable[str]) -> dict[str, str]:
    pairs = {}
    for text in texts:
        key, equals, value = text.rpartition("=")
        if not equals:
            raise InputError(f"{text!r} must have the form KEY=VALUE")
        pairs[key.strip()] = value.strip()
    return pairs


def _radio(texts: Iterable[str]) -> dict[str, Any]:
    """deaths.ID=S and links.FROM>TO.KEY=VALUE are entries of the tables of those names."""
    radio: dict[str, Any] = {"deaths": {}, "links": {}}
    for key, value in assignments(texts).items():
        table, dot, entry = key.partition(".")
        if dot and table == "deaths":
            radio[table][entry] = value
        elif dot and table == "links":
            link, _, fault = entry.rpartition(".")
            radio[table].setdefault(link, {})[fault] = value
        else:
            radio[key] = value
    return radio


@contextmanager
def api_options(given: dict[str, Any], *, show_progress: bool = True) -> Iterator[RoundOptions]:
    """Turns the options above into the Python functions'.

    Enter it before importing those: local node processes then load their libraries meanwhile.
    """
    options = dict(given)
    in_process, radio = options.pop("in_process", False), options.pop("radio", ())
    options["settings"] = assignments(options.pop("changes", ()))
    with ExitStack() as stack:
        if radio:
            options["radio"] = _radio(radio)
        elif in_process:
            options["keys"] = None
        elif not options.get("keys"):
            options["processes"] = stack.enter_context(NodeProcesses())
        if show_progress:
            options["progress"] = stack.enter_context(progress_line())
        yield cast("RoundOptions", options)


@contextmanager
def progress_line() -> Iterator[Callable[[str], None]]:
    """Shows the current step, if standard error is a terminal."""
    if not sys.stderr.isatty():
        yield lambda _: None
        return
    from rich.console import Console
    from rich.text import Text

    with Console(stderr=True).status("starting") as status:
        yield lambda step: status.update(Text(step))


def screen() -> Console:
    """Standard output, on which users' text is never read as markup."""
    from rich.console import Console

    width = None if sys.stdout.isatty() else 200
    return Console(markup=False, highlight=False, emoji=False, width=width)


def show(*parts: RenderableType) -> None:
    output = screen()
    for part in parts:
        output.print(part)


def written(outcome: Outcome, given: dict[str, Any]) -> Iterator[str]:
    """What a round wrote, and which file to open."""
    from dalas_coordinator.output.result_files import CALIBRATED_NAME

    out = given["out"]
    yield f"Wrote {out}." + f" Open {out / 'report.html'}." * given["report"]
    if outcome.calibrated:
        yield f"The speech placed the devices. {out / CALIBRATED_NAME} has them, for next time."


def complain(message: str) -> None:
    click.echo(f"dalas: {message}", err=True)
