"""Measures the sections of docs/benchmarks.md, and prints them or writes them there."""

import contextlib
import io
import os
import re
from importlib import import_module
from pathlib import Path

import click

from dalas_dsp.threads import ONE_THREAD

PAGE = Path(__file__).parents[1] / "docs" / "benchmarks.md"
SECTIONS = (
    "machine targets speed beamformit quality meetings stages devices device_speed paper_table"
    " em_convergence topologies live endurance pictures words"
)


@click.command()
@click.argument("sections", nargs=-1, type=click.Choice(SECTIONS.split()))
@click.option("--write", is_flag=True, help="Put the figures into docs/benchmarks.md.")
def main(sections: tuple[str, ...], write: bool) -> None:
    """Run these sections, or all. Use a machine that is doing nothing else."""
    os.environ.update(ONE_THREAD)
    for name in sections or SECTIONS.split():
        if name == "pictures" and not (write or sections):
            continue  # They only exist as files.
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            import_module(f"benchmarks.{name}").main()
        click.echo(f"## {name}\n\n{printed.getvalue()}")
        if write and name != "pictures":
            replace_section(name, printed.getvalue())


def replace_section(name: str, text: str) -> None:
    marked = re.compile(rf"(?<=<!-- {name} -->\n).*?(?=<!-- /{name} -->)", re.DOTALL)
    page, count = marked.subn(lambda _: text, PAGE.read_text("utf-8"))
    if not count:
        raise click.ClickException(f"{PAGE} has no <!-- {name} --> and <!-- /{name} --> to fill")
    PAGE.write_text(page, "utf-8")


main()
