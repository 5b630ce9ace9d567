"""`dalas beamform`, and `dalas beamformit`, which is also installed as `BeamformIt`."""

from __future__ import annotations

import json
import sys
from difflib import get_close_matches
from itertools import islice
from pathlib import Path
from typing import Any

import click
import msgspec

from dalas.beamformit.options import SHORT_NAMES, Options, read_options
from dalas.cli.options import assignments

_UNRELATED = "Channel {} has no sound in common with the others, and could not be aligned."


@click.command()
@click.argument("files", nargs=-1, required=True, type=click.Path(path_type=Path))
@click.option("--out", required=True, type=click.Path(path_type=Path), help="The results folder.")
@click.option("--force", is_flag=True, help="Replace results that are already there.")
@click.option("--second-beam", is_flag=True, help="Also steer at the runner-up.")
@click.option(
    "--decoder",
    type=click.Choice(["recurring", "thesis", "nearby", "peak"]),
    help="How delays are chosen.  [default: recurring]",
)
@click.option(
    "--weights",
    type=click.Choice(["filter", "scalar", "equal"]),
    help="How aligned channels are combined.  [default: filter]",
)
@click.option("--reference", metavar="N", help="Channel, from 1.  [default: the best]")
@click.option("--max-delay-ms", metavar="MS", help="Largest delay searched.  [default: 30]")
@click.option("--max-skew-s", metavar="S", help="Recorder offsets tried first.  [default: 5]")
@click.option("--set", "changes", multiple=True, metavar="KEY=VALUE", help="Any other setting.")
@click.option("--json", "as_json", is_flag=True, help="Print the summary as JSON.")
def beamform(
    files: tuple[Path, ...],
    out: Path,
    force: bool,
    second_beam: bool,
    changes: tuple[str, ...],
    as_json: bool,
    **named: str | None,
) -> None:
    """Combine the channels of FILES into one, steered at whoever speaks. Needs no layout."""
    from dalas.api.beamform import beamform as form
    from dalas_dsp.beam.settings import BeamSettings
    from dalas_protocol.validation import checked

    table = assignments(changes) | _given(named)
    settings = msgspec.structs.asdict(checked(table, BeamSettings, "beamform"))
    summary = form(files, out=out, force=force, second_beam=second_beam, **settings).summary()
    if as_json:
        click.echo(json.dumps(summary, indent=2))
    else:
        _print_channels(summary)
        click.echo(f"Wrote {out / 'beam.wav'} and {out / 'delays.csv'}")


def _given(flags: dict[str, str | None]) -> dict[str, str]:
    return {name: value for name, value in flags.items() if value is not None}


def _print_channels(summary: dict[str, Any]) -> None:
    from rich.console import Console
    from rich.table import Table

    table = Table("Channel", "Skew (s)", "Correlation", "Weight", "Unused", box=None)
    for row in summary["channels"]:
        table.add_row(
            f"{row['channel']}{' (reference)' * (row['channel'] == summary['reference'])}",
            f"{row['skew_s']:+.4f}",
            f"{row['correlation']:.2f}",
            f"{row['weight']:.2f}",
            f"{row['unused']:.0%}",
        )
    Console().print(table)
    for row in summary["channels"]:
        if row["reversed"]:
            click.echo(
                f"Channel {row['channel']} had the reference's opposite polarity: corrected."
            )
        if row["unrelated"]:
            click.echo(_UNRELATED.format(row["channel"]), err=True)


def _original_options() -> list[click.Parameter]:
    """Values stay text, so that flags and config files are checked in one place."""
    fields = msgspec.json.schema_components([Options])[1]["Options"]["properties"]
    options: list[click.Parameter] = []
    for name, field in fields.items():
        text = field["description"]
        if field.get("default") not in (None, ""):
            text += f"  [default: {field['default']}]"
        flags = [f"--{name}", *(f"-{short}" for short, own in SHORT_NAMES.items() if own == name)]
        options.append(click.Option(flags, metavar="VALUE", help=text))
    return options


class _OriginalSyntax(click.Command):
    """Any name takes one dash or two, and its value follows a space or an equals sign."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        flags = {flag.lstrip("-"): flag for each in self.get_params(ctx) for flag in each.opts}
        words, spelt = iter(args), []
        for word in words:
            name, equals, value = word.lstrip("-").partition("=")
            if word.startswith("-") and name in flags:
                spelt += [flags[name], *([value] if equals else islice(words, 1))]
            elif word.startswith("-") and get_close_matches(name, flags, cutoff=0.85):
                spelt.append(f"--{name}")  # Misspelt, and so not a short name and its value.
            else:
                spelt.append(word)
        return super().parse_args(ctx, spelt)


@click.command(
    cls=_OriginalSyntax,
    params=_original_options(),
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.option(
    "--config_file", "-C", metavar="FILE", help="Lines of: name = value. Flags override it."
)
def beamformit(config_file: str | None, **flags: str | None) -> None:
    """Beamform with BeamformIt's options and files, as Kaldi and ESPnet recipes do."""
    options = read_options(_given(flags), config_file)
    from dalas.beamformit.run import Job

    job = Job(options)
    if options.print_features:
        for name, value in _given(msgspec.structs.asdict(options)).items():
            click.echo(f"{name} = {value}")
    steering = job.run()
    for channel in steering.unrelated.nonzero()[0].tolist():
        click.echo(_UNRELATED.format(channel), err=True)
    if options.print_level == 0:
        for channel, (skew, values) in enumerate(
            zip(steering.skews, steering.values[0], strict=True)
        ):
            click.echo(f"Channel {channel}: skew {skew} samples, correlation {values.mean():.2f}")
    if options.print_level <= 1:
        for channel in steering.skews.nonzero()[0].tolist():
            skew = steering.skews[channel]
            click.echo(f"Channel {channel} was {skew:+} samples out of step: aligned.")
        click.echo(f"Reference channel {steering.reference}; wrote {job.stem}.*")


def beamformit_main() -> None:
    from dalas.cli import main

    main(["beamformit", *sys.argv[1:]])
