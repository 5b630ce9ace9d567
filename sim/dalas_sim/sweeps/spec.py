"""What a sweep is to run: its TOML file, checked, and the grid that it spans."""

from __future__ import annotations

import math
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from dalas_dsp.errors import InputError
from dalas_protocol.settings import resolve_settings
from dalas_protocol.validation import checked, read_toml, unknown
from dalas_sim.options import by_option_name, option_name, plain, unrelated_options
from dalas_sim.radio import Radio

FORMAT = 1
MAX_ROWS = 1_000_000
KNOWN = "known"  # [run] speakers = "known": tell the method the scene's count.

# How deeply one value of an option is nested. Only a list that is deeper still is an axis.
_DEPTHS = {"room": 1, "speaker_height": 1, "rates_hz": 1, "rirs": 1, "at": 2}
PATH_OPTIONS = ("layout", "speech", "rirs", "noise_files")

_Count = Annotated[int, Meta(ge=1, le=MAX_ROWS)]
Values = dict[str, Any]


class _File(Struct):
    format: int = FORMAT
    seeds: _Count | Annotated[list[Annotated[int, Meta(ge=0)]], Meta(min_length=1)] = 1
    methods: str | list[str] | None = None
    x: str | None = None
    scene: Values = msgspec.field(default_factory=dict)
    run: Values = msgspec.field(default_factory=dict)
    radio: Values = msgspec.field(default_factory=dict)


@dataclass(frozen=True)
class Table:
    """One table of the file: each key with the values that it takes."""

    name: str
    choices: Mapping[str, list[Any]]

    def points(self) -> Iterator[Values]:
        return (dict(zip(self.choices, v, strict=True)) for v in product(*self.choices.values()))

    def columns(self, point: Values) -> Values:
        """The values of the keys that vary, under their names in the results."""
        return {f"{self.name}.{key}": point[key] for key in point if len(self.choices[key]) > 1}

    @property
    def size(self) -> int:
        return math.prod(map(len, self.choices.values()))


@dataclass(frozen=True)
class Spec:
    """`methods` is None if the file names none. Paths in `scene` are relative to `folder`.

    `t60_is_sabines` is set for a folder that was begun when `t60` meant `sabine_t60`.
    """

    seeds: tuple[int, ...]
    methods: tuple[str, ...] | None
    scene: Table
    run: Table
    radio: Table
    folder: Path
    x: str | None = None  # The axis that plots have along x.
    t60_is_sabines: bool = False

    @property
    def axes(self) -> tuple[str, ...]:
        tables = self.scene, self.run, self.radio
        return tuple(name for table in tables for name in table.columns(next(table.points())))

    def scene_points(self) -> Iterator[tuple[Values, Values]]:
        """Each scene's columns in the results, and its options."""
        names = {"t60": "sabine_t60"} if self.t60_is_sabines else {}
        for point in self.scene.points():
            yield self.scene.columns(point), renamed(point, names)

    def located(self, point: Values) -> Values:
        """Scene options with their paths made absolute."""

        def absolute(value: Any) -> Any:
            if isinstance(value, list):
                return [absolute(item) for item in value]
            return str(self.folder / Path(value).expanduser())

        return point | {key: absolute(point[key]) for key in PATH_OPTIONS if point.get(key)}


def load_spec(source: str | os.PathLike[str] | Mapping[str, Any]) -> Spec:
    """Read a file, or a dict of the same shape. Every single value is checked here and now."""
    if isinstance(source, Mapping):
        table, where, folder = plain(source), "sweep", Path.cwd()
    else:
        table, where, folder = read_toml(Path(source)), str(source), Path(source).absolute().parent
    if (version := table.get("format", FORMAT)) != FORMAT:
        raise InputError(f"{where}: has format = {version!r}; this release reads format {FORMAT}")
    file = checked(table, _File, where)
    seeds = range(file.seeds) if isinstance(file.seeds, int) else dict.fromkeys(file.seeds)
    methods = [file.methods] if isinstance(file.methods, str) else file.methods
    try:
        scene = by_option_name(file.scene)
        for name, keys in (("scene", scene), ("radio", file.radio)):
            if "seed" in keys:
                raise InputError(f"[{name}]: the seed comes from `seeds`, at the top of the file")
        spec = Spec(
            tuple(seeds),
            None if methods is None else tuple(dict.fromkeys(methods)),
            _table("scene", scene, lambda value: unrelated_options(value, "[scene]")),
            _table("run", file.run, _check_setting),
            _table("radio", file.radio, lambda value: checked(value, Radio, "[radio]")),
            folder,
        )
        return replace(spec, x=axis_named(file.x, spec.axes)) if file.x else spec
    except InputError as error:
        raise InputError(f"{where}: {error}") from None


def axis_named(name: str, axes: Sequence[str]) -> str:
    """The column that `name` stands for: "method", or one of `axes`, with or without its table."""
    table, _, key = name.rpartition(".")
    spellings = {f"{each}.{key}" for each in ("run", "radio")} | {f"scene.{option_name(key)}"}
    found = [axis for axis in axes if axis in spellings and axis.startswith(table)]
    if len(found) > 1:
        raise InputError(f"x = {name!r} could be {' or '.join(found)}; write one of those")
    if not found and name != "method":
        raise InputError(f"x: {unknown('axis', name, ('method', *axes))}")
    return found[0] if found else name


def _table(name: str, given: Values, check: Callable[[Values], object]) -> Table:
    choices = {}
    for key, value in given.items():
        values = value if _depth(value) > _DEPTHS.get(key, 0) else [value]
        if not values:
            raise InputError(f"[{name}]: {key} = []: an axis needs at least one value")
        choices[key] = [item for index, item in enumerate(values) if item not in values[:index]]
    table = Table(name, choices)
    # A value is wrong if it fails in any company. One that fails only in some makes failed rows.
    for key, values in choices.items():
        for value in values:
            _check_in_some_company(table, {key: value}, check)
    return table


def _check_in_some_company(table: Table, value: Values, check: Callable[[Values], object]) -> None:
    try:
        check(value)
    except InputError:
        for key, others in table.choices.items():
            for other in others:
                try:
                    check({key: other} | value)
                except InputError:
                    continue
                return
        raise


def _check_setting(values: Values) -> None:
    resolve_settings([with_count(values, 0)], "[run]")


def with_count(settings: Values, speakers: int) -> Values:
    return settings | {"speakers": speakers} if settings.get("speakers") == KNOWN else settings


def renamed(values: Values, names: Mapping[str, str]) -> Values:
    return {names.get(key, key): value for key, value in values.items()}


def _depth(value: Any) -> int:
    return 1 + max(map(_depth, value), default=0) if isinstance(value, list) else 0
