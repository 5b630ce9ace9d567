"""`dalas.figure`: the report's figures, one at a time, as SVG, PNG or PDF."""

from __future__ import annotations

import os
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Literal, get_args

from dalas_coordinator.output.report.drawing import Drawing
from dalas_coordinator.output.report.figures import Figures
from dalas_coordinator.output.report.palette import DARK, LIGHT
from dalas_coordinator.output.report.people import Person
from dalas_coordinator.output.report.svg import SvgWriter
from dalas_coordinator.output.result_reading import read_folder
from dalas_coordinator.results import Outcome
from dalas_dsp.errors import InputError
from dalas_dsp.folders import StrPath, new_folder
from dalas_dsp.outputs import figure_kind
from dalas_protocol.network import Network
from dalas_protocol.network_file import load_network
from dalas_protocol.validation import unknown
from dalas_sim.showing import people_of
from dalas_sim.truth import Account

if TYPE_CHECKING:
    from dalas_sim.scene import Scene

Kind = Literal["plan", "turns", "voices", "positions", "convergence", "traffic"]

_FORMATS = ("svg", "png", "pdf")
_WIDTHS_PX = (300, 4000)
_PNG_SCALE = 2  # Sharp on dense screens.
_PAD_PX = 12


@dataclass(frozen=True)
class Figure:
    """A notebook shows it as it is."""

    drawing: Drawing
    dark: bool = False

    def render(self, file_format: str) -> bytes:
        """The content of a file: "svg", "png" or "pdf"."""
        colours = DARK if self.dark else LIGHT
        if file_format not in _FORMATS:
            raise InputError(unknown("format", file_format, _FORMATS))
        if file_format == "svg":
            return SvgWriter(colours).write(self.drawing, _PAD_PX).encode()
        from dalas_coordinator.output.report.painting import painted

        return painted(self.drawing, colours, file_format, _PNG_SCALE, _PAD_PX)

    def save(self, path: StrPath, *, force: bool = False) -> Path:
        """Write the format that the name ends in. Only `force` replaces an earlier figure."""
        target = Path(path)
        if (file_format := target.suffix[1:].lower()) not in _FORMATS:
            raise InputError(f"{target}: a figure's name must end in .svg, .png or .pdf")
        if not target.parent.is_dir():
            raise InputError(f"{target}: cannot write there: there is no such folder")
        if target.exists() and not force:
            raise InputError(f"{target}: exists; name a new file, or replace with --force")
        with new_folder(target.parent, figure_kind(target.name), force=True) as folder:
            (folder / target.name).write_bytes(self.render(file_format))
        return target

    def _repr_svg_(self) -> str:
        return self.render("svg").decode()


def figure(
    source: Outcome | Network | StrPath,
    kind: Kind = "plan",
    path: StrPath | None = None,
    *,
    truth: Scene | Account | StrPath | None = None,
    width: int = 640,
    dark: bool = False,
    force: bool = False,
) -> Figure:
    """Draw one figure, and save it if `path` is given.

    `source` is what `dalas.run`, `track` or `check` returned, a result folder, or a network or its
    file, of which there is only a plan. `truth` is a scene, its folder or a truth.json. `width` is
    in pixels; text keeps its size, and the height follows.
    """
    if kind not in get_args(Kind):
        raise InputError(unknown("figure", kind, get_args(Kind)))
    if not _WIDTHS_PX[0] <= width <= _WIDTHS_PX[1]:
        raise InputError("width = {} must be from {} to {} pixels".format(width, *_WIDTHS_PX))
    if isinstance(source, str | os.PathLike):
        source = read_folder(Path(source)) if Path(source).is_dir() else load_network(source)
    if not isinstance(source, Outcome | Network):
        given = type(source).__name__
        raise InputError(f"expected a result, a Network or a network file, not a {given}")
    kinds = Figures(source, None if truth is None else known_people(truth)).kinds
    if "plan" not in kinds and (kind == "plan" or not kinds):
        raise InputError(
            "there is no plan to draw: that needs the places of the nodes and of any speakers, "
            "or one array of known shape"
        )
    if kind not in kinds:
        owner = type(source).__name__
        raise InputError(f"this {owner} has nothing to draw as {kind!r}; it has {', '.join(kinds)}")
    made = Figure(kinds[kind](width - 2 * _PAD_PX), dark)
    if path is not None:
        made.save(path, force=force)
    return made


def known_people(truth: Scene | Account | StrPath) -> list[Person]:
    """A truth in the form that figures and the report take."""
    if isinstance(truth, str | os.PathLike):
        from dalas_sim.truth_files import read_account

        truth = read_account(Path(truth), ("truth.json", "truth/truth.json"))
    account = getattr(truth, "truth", truth)
    if not isinstance(account, Account):
        given = type(truth).__name__
        raise InputError(f"a truth is a scene, its folder or a truth.json, not a {given}")
    return people_of(account)
