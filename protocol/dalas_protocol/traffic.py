"""Byte counts by link and kind of message."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from msgspec import Struct, structs

from dalas_protocol.clock import RATE_HZ
from dalas_protocol.messages.base import KINDS

COORDINATOR = ""  # No node can have this id.
RAW_BYTES_PER_S = 2 * RATE_HZ  # For each microphone.

Category = Literal["ring", "control", "audio"]


class Flow(Struct, frozen=True, array_like=True):
    """Frames of one kind on one directed link. `bytes` includes `resent_bytes`."""

    sender: str
    receiver: str
    kind: str
    frames: int
    bytes: int
    resent_bytes: int

    @property
    def category(self) -> Category:
        if self.kind in KINDS and KINDS[self.kind].discloses != "none":
            return "audio"
        return "control" if COORDINATOR in (self.sender, self.receiver) else "ring"


class Meter:
    """One party's count of the frames of one round."""

    def __init__(self) -> None:
        self._counts: defaultdict[tuple[str, str, str], list[int]] = defaultdict(lambda: [0, 0, 0])

    def add(self, sender: str, receiver: str, kind: str, size: int, resent: bool = False) -> None:
        counts = self._counts[sender, receiver, kind]
        counts[0] += 1
        counts[1] += size
        counts[2] += size * resent

    def flows(self) -> list[Flow]:
        return [Flow(*link, *counts) for link, counts in self._counts.items()]


@dataclass(frozen=True)
class Traffic:
    """All that a round sent, and what sending every recording as 16 kHz, 16-bit audio costs."""

    flows: tuple[Flow, ...]
    raw_audio_bytes: int

    @classmethod
    def merged(cls, flows: Iterable[Flow], raw_audio_bytes: int) -> Traffic:
        """Both ends count a link. The larger count stands, so a dead sender's bytes are kept."""
        largest = {(f.sender, f.receiver, f.kind): f for f in sorted(flows, key=_rank)}
        return cls(tuple(flow for _, flow in sorted(largest.items())), raw_audio_bytes)

    def __add__(self, other: Traffic) -> Traffic:
        """Of two rounds together."""
        sums: dict[tuple[str, str, str], list[int]] = {}
        for flow in self.flows + other.flows:
            link, counts = (flow.sender, flow.receiver, flow.kind), structs.astuple(flow)[3:]
            sums[link] = [a + b for a, b in zip(sums.get(link, (0, 0, 0)), counts, strict=True)]
        flows = tuple(Flow(*link, *counts) for link, counts in sorted(sums.items()))
        return Traffic(flows, self.raw_audio_bytes + other.raw_audio_bytes)

    def total(self, category: Category) -> int:
        return sum(flow.bytes for flow in self.flows if flow.category == category)

    @property
    def ring_bytes(self) -> int:
        return self.total("ring")

    @property
    def control_bytes(self) -> int:
        return self.total("control")

    @property
    def audio_bytes(self) -> int:
        return self.total("audio")

    @property
    def resent_bytes(self) -> int:
        return sum(flow.resent_bytes for flow in self.flows)


def _rank(flow: Flow) -> tuple[int, int]:
    return flow.bytes, flow.resent_bytes
