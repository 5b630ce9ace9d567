"""`dalas keys`, `dalas node`, `dalas console` and `dalas compose`."""

from __future__ import annotations

import contextlib
import logging
from pathlib import Path
from typing import Any

import click

from dalas.cli import options as shared
from dalas_protocol.sharing import NEEDED_BY_SEPARATION, SHARES, Share


@click.command()
@shared.network_argument
@click.option("--out", required=True, type=Path, metavar="DIR", help="The folder of keys.")
def keys(network: Path, out: Path) -> None:
    """Make a deployment's keys. Keys that exist are kept."""
    from dalas_protocol.keys import write_keys
    from dalas_protocol.network_file import load_network

    ids = [node.id for node in load_network(network).nodes]
    made = write_keys(out, ids)
    click.echo(f"{out}: {made} new keys, {len(ids) + 1 - made} kept. Give each host its own only.")


@click.command()
@shared.network_argument
@click.option("--id", "node_id", required=True, metavar="ID", help="Which node to be.")
@click.option("--keys", required=True, type=Path, metavar="DIR", help="From `dalas keys`.")
@click.option("--bind", metavar="ADDRESS", help="Where to listen, such as tcp://0.0.0.0:7700.")
@click.option("--audio-dir", type=Path, metavar="DIR", help="Take the recording from here.")
@click.option(
    "--share",
    type=click.Choice(SHARES),
    help="The most that leaves this node: no sound, separated voices, or also its microphones' "
    "signals, to other nodes and the coordinator. [default: what `separation` in NETWORK needs]",
)
@shared.keep_option
def node(
    network: Path,
    node_id: str,
    keys: Path,
    bind: str | None,
    audio_dir: Path | None,
    share: Share | None,
    keep: Path | None,
) -> None:
    """Serve one node until interrupted. It logs what it sends, and to whom."""
    from dalas_node.live.keeping import check_keeping
    from dalas_node.live.sound_card import check_card
    from dalas_node.recorder import check_audio
    from dalas_node.server import listening_address, serve
    from dalas_protocol.keys import load_keyring
    from dalas_protocol.network_file import load_network
    from dalas_protocol.settings import resolve_settings
    from dalas_protocol.zeromq import ZeroMqTransport

    own = load_network(network, audio_dir)
    spec = own.node(node_id)
    share = share or NEEDED_BY_SEPARATION[resolve_settings([own.settings]).separation]
    logging.basicConfig(format="%(asctime)s %(message)s")
    logging.getLogger("dalas.node").setLevel(logging.INFO)
    address = listening_address(spec, bind)
    (check_card if spec.device else check_audio)(spec)
    if keep:
        check_keeping([spec], keep)
    with contextlib.closing(ZeroMqTransport(load_keyring(keys, spec.id))) as transport:
        greeting = f"Node {spec.id} listens at {transport.bind(address)}, with --share {share}."
        with contextlib.suppress(KeyboardInterrupt):
            serve(spec, transport, share, lambda: click.echo(greeting), keep)


@click.command()
@shared.inputs_argument
@shared.settings_options
@shared.separation_option
@shared.reach_options
@shared.keep_option
def console(inputs: tuple[Path, ...], keep: Path | None, **given: Any) -> int:
    """Start rounds and streams, and look at their results. Also reads commands from a pipe."""
    with shared.api_options(given, show_progress=False) as options:
        from dalas.api.rounds import chosen_settings, connect, make_plan
        from dalas_coordinator.output.console.commands import Console
        from dalas_coordinator.output.console.prompt import converse

        plan = make_plan(inputs, options)
        # Nodes that are started here are the user's own, and `set` may ask for any separation.
        with connect(plan, options, "audio", keep) as (reached, transport):
            chosen = chosen_settings(plan.network, options)
            commands = Console(reached, chosen, transport, shared.screen())
            history = Path(click.get_app_dir("dalas")) / "history"
            with contextlib.closing(commands):
                return converse(commands, history, shared.complain)


@click.command()
@shared.inputs_argument
@shared.needed_out_option
@shared.audio_dir_option
@shared.force_option
def compose(inputs: tuple[Path, ...], out: Path, audio_dir: Path | None, force: bool) -> None:
    """Write a Docker Compose project with one container per node."""
    from dalas.api.inputs import as_network
    from dalas.container.project import write_project

    write_project(as_network(inputs, audio_dir), out, force=force)
    click.echo(f"Wrote {out}. In that folder, run:")
    click.echo("  docker compose up --build --detach && docker compose run --rm coordinator")
