"""What the user asks of one round."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from dalas_coordinator.results import Turns
from dalas_dsp.errors import InputError
from dalas_protocol.geometry import Grid, Point
from dalas_protocol.network import Network, NodeSpec
from dalas_protocol.settings import Settings
from dalas_protocol.sharing import NEEDED_BY_SEPARATION, Share

BestNode = Callable[[Point, Sequence[NodeSpec]], NodeSpec]
Progress = Callable[[str], None]


def nearest_node(position: Point, candidates: Sequence[NodeSpec]) -> NodeSpec:
    """(13): the node that has the microphone closest to a speaker."""
    return min(candidates, key=lambda node: node.range_m(position))


@dataclass(frozen=True)
class Given:
    """A speaker of whom the user knows the position, the turns or both. All have the same."""

    id: str
    name: str | None
    position: Point | None
    turns_s: Turns | None

    @property
    def label(self) -> str:
        return self.name or self.id


@dataclass(frozen=True)
class Plan:
    """`from_s` and `to_s` are network time; `excluded` are ids of nodes to leave out.

    `addresses` are where the nodes listen that were started for this round. They are kept apart
    from the network, which results store.
    """

    network: Network
    settings: Settings
    from_s: float = 0.0
    to_s: float = math.inf
    excluded: frozenset[str] = frozenset()
    addresses: Mapping[str, str] = field(default_factory=dict)
    best_node: BestNode = nearest_node
    progress: Progress = lambda _: None
    wants_voices: bool = True  # False for work that extracts none, whatever the settings say.
    given: tuple[Given, ...] = ()  # If there are any, these are the speakers.

    def __post_init__(self) -> None:
        if not 0 <= self.from_s < self.to_s:
            raise InputError(
                f"the window from {self.from_s:g} s to {self.to_s:g} s must start at 0 or later, "
                "and end after it starts"
            )
        others = [node.id for node in self.network.nodes if len(node.mics_m or ()) != 2]
        if self.settings.preset == "paper" and others:
            raise InputError(
                f"the paper's method needs pairs of microphones at measured places, and node "
                f"{others[0]!r} is not one; leave out the preset, or give its two `mics`"
            )
        if room := self.network.region:
            Grid(room, self.settings.cell_m)  # Refuses too many cells at once.

    @property
    def share(self) -> Share:
        """What every node must be willing to let out."""
        return NEEDED_BY_SEPARATION[self.settings.separation] if self.wants_voices else "none"

    @property
    def local_share(self) -> Share:
        """For nodes that are started on this machine. Without a layout they compare their sound."""
        return self.share if self.network.measured else "audio"
