"""One beat of the estimator, from the nodes' findings to who is speaking. No I/O."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

import numpy as np

from dalas_coordinator.cluster.plan import Plan
from dalas_coordinator.live.cast import Cast, Claim
from dalas_coordinator.live.events import Frame, Merge, Sounding
from dalas_coordinator.live.party import Party
from dalas_coordinator.live.sums import Adder
from dalas_coordinator.live.tracker import Tracker
from dalas_coordinator.scene.census import layout_for
from dalas_coordinator.scene.findings import locator_for
from dalas_coordinator.scene.pipeline import space_for
from dalas_dsp.onsets import FRAME_S
from dalas_protocol.geometry import ArrayGeometry
from dalas_protocol.messages.estimator import BLOCK_FRAMES, PsiCode
from dalas_protocol.messages.live import BEAT_FRAMES, Findings

_AHEAD_FRAMES = 4  # What follows a block helps to say who spoke in it.
_HOLD_FRAMES = 12  # Onsets do not show a sound's end, nor a short pause.
_SURE = 0.5  # What a source must win in that time.


class Estimator:
    def __init__(self, plan: Plan, arrays: Mapping[str, ArrayGeometry]) -> None:
        self.layout = layout = layout_for(plan.network, arrays, dict.fromkeys(arrays, ()))
        space = space_for(layout, plan.settings.cell_m)
        self.tracker, self.cast = Tracker(space), Cast(layout)
        self.adder = Adder(layout, PsiCode(plan.settings.psi_bits, len(arrays)))
        self.locator = locator_for(space, arrays)

    def step(self, beat: int, found: Mapping[str, Findings]) -> Iterator[Frame | Merge]:
        """A `Frame` for each block, after any merges."""
        tracker, cast, merged = self.tracker, self.cast, len(self.cast.merges)
        sounding = tracker.step(beat, self.adder.added(found, tracker.tracks))
        cast.step(beat, tracker.tracks, sounding)
        for track in tracker.deaths(beat):
            cast.drop(track, beat)
        first = beat * BEAT_FRAMES - _AHEAD_FRAMES
        for gone, kept in cast.merges[merged:]:
            yield Merge(_seconds(first), gone, kept)
        for stop in range(first + BLOCK_FRAMES, first + BEAT_FRAMES + 1, BLOCK_FRAMES):
            if stop > 0:
                claims = sorted(self.sounding(stop), key=lambda claim: int(claim.party.id[1:]))
                yield Frame(
                    _seconds(stop),
                    tuple(self._told(claim) for claim in claims if claim.party.speaks),
                    tuple(self._told(claim) for claim in claims if not claim.party.speaks),
                )

    def sounding(self, stop: int) -> list[Claim]:
        """The claim of each party that made sound round a frame."""
        frames = range(stop - _HOLD_FRAMES, stop + _AHEAD_FRAMES)
        best: dict[Party, tuple[float, Claim]] = {}
        for claim in self.cast.claims():
            (part,) = claim.record.stretches
            won = np.maximum(part.during(part.lead, frames), 0).sum()
            if won > best.get(claim.party, (_SURE,))[0]:
                best[claim.party] = won, claim
        return [claim for _, claim in best.values()]

    def _told(self, claim: Claim) -> Sounding:
        motion = claim.track.motion
        fix = self.locator.glance(motion.point_m.round(2), motion.tdoas_m)
        return Sounding(claim.party.id, fix.position, fix.azimuth_deg)


def _seconds(frame: int) -> float:
    return round(frame * FRAME_S, 3)
