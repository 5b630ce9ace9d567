"""`dalas edit` and `dalas transcribe`."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import click

from dalas.cli import options as shared
from dalas_dsp.errors import InputError

_folder_argument = click.argument("folder", type=Path, metavar="DIR")


@click.command()
@_folder_argument
@click.option("--name", "names", multiple=True, metavar="WHO=NAME", help="Such as s1=Ana.")
@click.option("--merge", multiple=True, metavar="WHO,WHO", help="These are one person.")
@click.option("--drop", multiple=True, metavar="WHO", help="Remove their voice and words.")
@shared.needed_out_option
@shared.force_option
@shared.report_option
@shared.truth_option
@shared.json_option
def edit(
    folder: Path,
    names: tuple[str, ...],
    merge: tuple[str, ...],
    drop: tuple[str, ...],
    as_json: bool,
    **given: Any,
) -> None:
    """Name, merge and drop speakers, in a new copy of a result.

    WHO is a speaker's id or name. Each of the three options may be repeated.
    """
    from dalas.api.edit import edit
    from dalas_coordinator.output.result_files import json_text, result_json
    from dalas_coordinator.output.tables import speakers_table

    for text in names:
        if "=" not in text:
            raise InputError(f"--name {text!r} must have the form WHO=NAME, such as s1=Ana")
    result = edit(
        folder,
        names=[text.partition("=")[::2] for text in names],
        merge=[text.split(",") for text in merge],
        drop=[who for text in drop for who in text.split(",")],
        **given,
    )
    if as_json:
        click.echo(json_text(result_json(result)), nl=False)
    else:
        shared.show(speakers_table(result), *result.notes, f"Wrote {given['out']}.")


@click.command()
@_folder_argument
@click.option(
    "--model",
    metavar="NAME_OR_FOLDER",
    help="A Whisper size, a name on Hugging Face, or a folder.  [default: small]",
)
@click.option("--language", metavar="CODE", help="Such as en or de.  [default: detected]")
@click.option("--device", type=click.Choice(["cpu", "cuda"]), default="cpu", show_default=True)
@shared.report_option
@shared.truth_option
@shared.json_option
def transcribe(folder: Path, model: str | None, as_json: bool, **given: Any) -> None:
    """Add who said what to a result, as text, SRT, VTT and JSON, and in its report."""
    from dalas.api.transcribe import DEFAULT_MODEL, transcribe
    from dalas_coordinator.output.result_files import json_text, transcript_json
    from dalas_coordinator.output.transcript_files import transcript_texts

    with shared.progress_line() as progress:
        result = transcribe(folder, model or DEFAULT_MODEL, progress=progress, **given)
    if as_json:
        click.echo(json_text(transcript_json(result)), nl=False)
    else:
        click.echo(transcript_texts(result)["transcript.txt"] or "No words were heard.\n")
        click.echo(f"Wrote transcript.txt, .srt, .vtt and .json in {folder}.")
