"""`dalas live`."""

from __future__ import annotations

import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from dalas.cli import options as shared

if TYPE_CHECKING:
    from dalas_coordinator.live.events import Event


@click.command()
@shared.inputs_argument
@shared.out_option("result")
@click.option("--replay", is_flag=True, help="Play recordings in place of sound cards.")
@click.option("--json", "as_json", is_flag=True, help="Print each event as a line of JSON.")
@click.option("--serve", is_flag=True, help="Show the stream on a page, for this machine alone.")
@click.option("--serve-at", metavar="ADDRESS", help="The same, at a PORT, HOST or HOST:PORT.")
@shared.keep_option
@click.option(
    "--round/--no-round",
    "then_round",
    default=True,
    help="Make the result by the usual round, if every node has a recording.",
)
@click.option("--to", "to_s", type=float, metavar="S", help="Stop after so many seconds.")
@shared.set_option
@shared.separation_option
@shared.reach_options
@shared.force_option
@shared.report_option
def live(
    inputs: tuple[Path, ...], as_json: bool, serve: bool, serve_at: str | None, **given: Any
) -> None:
    """Listen, and show who speaks and where as it happens. Ctrl-C stops and writes the result.

    Give a NETWORK file whose nodes have a `device`, or with --replay, any input of `dalas run`.
    """
    own = {name: given.pop(name) for name in ("replay", "keep", "then_round")}
    with shared.api_options(given, show_progress=False) as options, ExitStack() as page:
        from dalas.api.live import live
        from dalas.api.rounds import make_plan
        from dalas_coordinator.live.events import Stop
        from dalas_coordinator.output.live.terminal import terminal_view
        from dalas_coordinator.output.tables import outcome_summary, speakers_table

        network, views = make_plan(inputs, options).network, []
        if serve or serve_at:
            from dalas_coordinator.output.live.server import DEFAULT_ADDRESS, serving

            url, show = page.enter_context(serving(network, serve_at or DEFAULT_ADDRESS))
            click.echo(f"Open {url}", err=True)
            views.append(show)
        with live(inputs, **own, **options) as stream:
            with (
                _stopping(stream.stop),
                _json_lines(stream.stop)
                if as_json
                else terminal_view(network, shared.screen()) as view,
            ):
                for event in stream:
                    for show in (*views, view):
                        show(event)
                    if isinstance(event, Stop):
                        break
            click.echo(f"Making the result in {given['out']}.", err=True)
    if not as_json:
        result = stream.result
        shared.show(speakers_table(result), outcome_summary(result), *shared.written(result, given))


@contextmanager
def _stopping(stop: Callable[[], None]) -> Iterator[None]:
    """Meanwhile, the first signal that would interrupt the command only ends the stream."""
    numbers = (getattr(signal, name, None) for name in ("SIGINT", "SIGTERM", "SIGHUP"))
    usual = {n: signal.getsignal(n) for n in numbers if n and signal.getsignal(n) != signal.SIG_IGN}

    def restore() -> None:
        for number, handler in usual.items():
            signal.signal(number, handler)

    def first(*_: object) -> None:
        stop()
        restore()

    for number in usual:
        signal.signal(number, first)
    try:
        yield
    finally:
        restore()


@contextmanager
def _json_lines(stop: Callable[[], None]) -> Iterator[Callable[[Event], None]]:
    """The stream ends when whoever reads the lines has gone."""
    import msgspec

    with open(sys.stdout.fileno(), "wb", buffering=0, closefd=False) as out:

        def write(event: Event) -> None:
            try:
                out.write(msgspec.json.encode(event) + b"\n")
            except BrokenPipeError:
                stop()

        yield write
