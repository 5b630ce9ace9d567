"""`dalas simulate`. Its options are made from the fields of SceneOptions."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any, get_args

import click
from msgspec import structs

from dalas.cli.options import force_option, json_option, needed_out_option
from dalas_sim.options import SceneName, SceneOptions, Told, without_unit

_LISTS = {
    "room": "X,Y,Z",
    "at": "X,Y,Z",
    "speaker_height": "Z|LOW,HIGH",
    "rates_hz": "HZ,...",
    "facing_deg": "DEG,...",
    "dropout_s": "S|LOW,HIGH",
}
_TEXTS = {
    "mics": "N|BOARD,...",
    "layout": "NETWORK",
    "speech": "DIR",
    "rirs": "FILE",
    "noises": "KIND,...",
    "noise_files": "FILE|DIR",
}
_CHOICES = {"scene": SceneName, "told": Told}
_REPEATED = ("at", "rirs", "noises")


def _numbers(text: str) -> int | float | list[int | float]:
    """One number, or several with commas between. SceneOptions judges how many, and their range."""
    try:
        values = [
            int(part) if part.strip().isdecimal() else float(part) for part in text.split(",")
        ]
    except ValueError:
        raise click.BadParameter(
            f"{text!r} is not a number, or numbers with commas between"
        ) from None
    return values if len(values) > 1 else values[0]


def _option(field: structs.FieldInfo) -> click.Option:
    name, default = field.name, field.default
    flags = [f"--{form.replace('_', '-')}" for form in dict.fromkeys([without_unit(name), name])]
    about = get_args(field.type)[-1].description.replace("`", "")
    if isinstance(default, bool):
        return click.Option([f"--{name}/--no-{name}", name], default=None, help=about)
    if name in _REPEATED:
        about += " Repeatable."
    elif default not in (None, 0, ()):
        values = default if isinstance(default, tuple) else [default]
        about += f" [default: {','.join(str(value).removesuffix('.0') for value in values)}]"
    kind: Any = str if name in _TEXTS else _numbers
    return click.Option(
        [*flags, name],
        type=click.Choice(get_args(_CHOICES[name])) if name in _CHOICES else kind,
        metavar=None if name in _CHOICES else (_LISTS | _TEXTS).get(name, "N"),
        multiple=name in _REPEATED,
        help=about,
    )


@click.command(params=[_option(field) for field in structs.fields(SceneOptions)])
@needed_out_option
@force_option
@json_option
def simulate(out: Path, force: bool, as_json: bool, **given: Any) -> None:
    """Simulate a room: network.toml, one WAV per node, and truth/.

    Lengths are in metres. With no options, this is the paper's room: 12 pairs, a man and a woman.
    `--scene meeting` is four people who talk round a table with five small recorders on it.
    Add `--mics 1 --told nothing` for phones, or `--nodes 1 --mics respeaker-usb` for one board.
    """
    from dalas_sim.options import scene_options

    options = scene_options({name: value for name, value in given.items() if value != ()})

    from dalas_sim.building import build_scene
    from dalas_sim.showing import scene_lines

    scene = build_scene(options)
    network = scene.write(out, force=force)
    speakers = scene.truth.speakers
    if as_json:
        people = [{"id": s.id, "position": s.position, "node": s.node} for s in speakers]
        click.echo(json.dumps({"network": str(network), "speakers": people} | scene.describe()))
        return
    click.echo(f"Wrote {network}: {len(scene.network.nodes)} nodes, {options.duration_s:g} s.")
    for line in scene_lines(scene):
        click.echo(line)
