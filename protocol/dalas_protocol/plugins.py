"""Plug-ins by name. A name is only ever a key into what this machine's owner has installed."""

from __future__ import annotations

from collections.abc import Mapping
from importlib.metadata import entry_points
from typing import Generic, TypeVar

from dalas_dsp.errors import InputError, RunError
from dalas_protocol.validation import unknown

T = TypeVar("T")


class Plugins(Generic[T]):
    """The built-in ones of one kind, and those that installed packages declare in a `group`."""

    def __init__(self, kind: str, group: str, built_in: Mapping[str, T]) -> None:
        self.kind, self.group = kind, group
        self._built_in, self._loaded = dict(built_in), dict(built_in)

    def names(self) -> list[str]:
        return list(dict.fromkeys([*self._loaded, *sorted(entry_points(group=self.group).names)]))

    def add(self, name: str, plugin: T) -> None:
        """Make one known to this process alone, as for a trial in a notebook."""
        if name in self._built_in:
            raise InputError(f"{name!r} is the name of a built-in {self.kind}; choose another")
        self._loaded[name] = plugin

    def require(self, name: str) -> None:
        """Refuses a name that a user gave, if it means nothing on this machine."""
        if name not in self._loaded and name not in (names := self.names()):
            raise InputError(f"settings: {unknown(self.kind, name, names)}")

    def __getitem__(self, name: str) -> T:
        """It is imported on first use."""
        if name not in self._loaded:
            self._loaded[name] = self._imported(name)
        return self._loaded[name]

    def _imported(self, name: str) -> T:
        points = {point.value: point for point in entry_points(group=self.group, name=name)}
        if not points:
            raise RunError(
                f"no {self.kind} named {name!r} is installed there; its owner must install a "
                f"package that declares it in the entry points {self.group}"
            )
        if len(points) > 1:
            both = " and ".join(sorted(points))
            raise RunError(f"the {self.kind} {name!r} is declared as {both}; uninstall one")
        (point,) = points.values()
        try:
            plugin: T = point.load()
        except Exception as error:  # Importing runs another package's code.
            raise RunError(
                f"the {self.kind} {name!r} ({point.value}) cannot be loaded: {error!r}"
            ) from error
        return plugin
