"""`dalas devices`."""

from __future__ import annotations

import json

import click

from dalas.cli import options as shared


@click.command()
@shared.json_option
def devices(as_json: bool) -> None:
    """List the sound cards that can record, as lines for a network file."""
    import tomli_w

    from dalas_node.live import sound_card

    cards, rows = sound_card.input_cards(), []
    for card in cards:
        device = sound_card.lasting_name(card, cards)
        channels = card.channels if card.channels < sound_card.ANY_WIDTH else None
        rates_hz = sorted(sound_card.rates_hz(card, channels or 2))
        rows.append(
            {"device": device, "name": card.name, "channels": channels, "rates_hz": rates_hz}
        )
        if not as_json:
            line = tomli_w.dumps({"device": device}).rstrip()
            rates = ", ".join(f"{rate_hz / 1000:g}" for rate_hz in rates_hz) or "no usual rate in"
            click.echo(f"{line}  # {channels or 'any number of'} channel(s) at {rates} kHz")
    if as_json:
        click.echo(json.dumps(rows, indent=2, ensure_ascii=False))
    elif not cards:
        click.echo(f"No sound card can record ({sound_card.NOT_LISTED}).")
