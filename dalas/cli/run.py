"""`dalas run`, `dalas check` and `dalas settings`."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any

import click

from dalas.cli import options as shared
from dalas_dsp.errors import InputError


@click.command()
@shared.out_option("result")
@shared.round_options
@shared.separation_option
@click.option(
    "--at",
    multiple=True,
    metavar="[NAME=]X,Y[,Z]",
    help="Separate whoever is at this position, in metres. Repeat it for each speaker.",
)
@click.option("--rttm", type=Path, metavar="FILE", help="Separate the speakers of these turns.")
def run(
    inputs: tuple[Path, ...], at: tuple[str, ...], rttm: Path | None, as_json: bool, **given: Any
) -> None:
    """Count, locate and separate the speakers in recordings.

    Give each device's FILE, with 1 to 16 microphones, or one NETWORK file with the layout.
    """
    positions = _positions(at) or None
    with shared.api_options(given) as options:
        from dalas.api.run import run

        result = run(inputs, positions=positions, turns=rttm, **options)
    if as_json:
        from dalas_coordinator.output.result_files import json_text, result_json

        click.echo(json_text(result_json(result)), nl=False)
    else:
        from dalas_coordinator.output.tables import outcome_summary, speakers_table

        shared.show(speakers_table(result), outcome_summary(result), *shared.written(result, given))


def _positions(texts: tuple[str, ...]) -> dict[str, list[float]]:
    """By name. One without a name has the id of its place in the list."""
    positions = {}
    for number, text in enumerate(texts, start=1):
        name, _, numbers = (part.strip() for part in text.rpartition("="))
        if (label := name or f"s{number}") in positions:
            raise InputError(f"--at: {label!r} is given twice")
        try:
            positions[label] = [*map(float, re.split(r"\s*,\s*|\s+", numbers.strip("()[] ")))]
        except ValueError:
            raise InputError(
                f"--at {text!r} must be X,Y or X,Y,Z in metres, such as 1.5,2 or Ana=1.5,2,1.2"
            ) from None
    return positions


@click.command()
@shared.inputs_argument
@shared.settings_options
@shared.window_options
@shared.audio_dir_option
@shared.keys_option
@click.option("--draw", type=Path, metavar="FILE", help="Draw the layout: .svg, .png or .pdf.")
@shared.force_option
@shared.json_option
def check(
    inputs: tuple[Path, ...], draw: Path | None, force: bool, as_json: bool, **given: Any
) -> None:
    """Check the layout and the recordings."""
    if draw:  # First, so that a layout can be looked at before anything is recorded.
        from dalas.api.figures import figure
        from dalas.api.inputs import as_network

        figure(as_network(inputs), "plan", draw, force=force)
        click.echo(f"Drew {draw}.", err=as_json)
    with shared.api_options(given | {"in_process": not given["keys"]}) as options:
        from dalas.api.run import check
        from dalas_coordinator.output.result_files import json_text, node_json
        from dalas_coordinator.output.tables import nodes_table

        outcome = check(inputs, **options)
    if as_json:
        nodes = [node_json(node) for node in outcome.nodes]
        click.echo(json_text({"nodes": nodes, "notes": outcome.notes}), nl=False)
    else:
        shared.show(nodes_table(outcome.nodes), *outcome.notes)


@click.command()
@shared.json_option
def settings(as_json: bool) -> None:
    """List every setting, with its value in each preset."""
    import msgspec

    from dalas_protocol.settings import describe_settings

    if as_json:
        click.echo(msgspec.json.format(msgspec.json.encode(describe_settings())).decode())
    else:
        from dalas_coordinator.output.tables import settings_table

        shared.show(settings_table())
