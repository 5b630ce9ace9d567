"""The second pass over each section's delays, and what it shows about the nodes' wiring."""

from __future__ import annotations

import math

import numpy as np

from dalas_coordinator.cluster.exchange import NodesLost
from dalas_coordinator.cluster.session import Session
from dalas_coordinator.tracking.agreement import Agreement
from dalas_coordinator.tracking.positions import Heard, voices
from dalas_dsp.arrays import Bools, Floats
from dalas_dsp.dual_pass import second_pass
from dalas_dsp.gcc_phat import Peaks
from dalas_protocol.clock import RATE_HZ
from dalas_protocol.messages.base import Done
from dalas_protocol.messages.search import Rewire
from dalas_protocol.messages.tracking import PATH_STEPS, SENT_PEAKS, VALUE_STEP, Delays

_CURE_RATIO = 3.0  # How much better a node must fit once rewired,
_CURE_SIGNIFICANCE = 6.0  # and by how many standard deviations beyond that.
_WIDE_M = 0.3  # A closer pair's node has judged its polarity already, by low frequencies.
_SUSPECT_SHARE = 0.3  # A node that agrees this little, beside the median one, may be reversed.
_CLEARER = 1.05  # Its peaks must then rise by this factor.
_TELLING_POINTS = 16  # About 2 s of speech.
_SOUND_SHARE = 0.8  # A network that agrees this well is not swapped throughout.
_WITNESSES = 4  # Fewer pairs' bearings often cross as well when all are mirrored.
_MIRROR_RATIO = 1.25  # How much more evidence the mirrored network must give.


class Decoder:
    """Swaps are undone here, by negating delays; polarity has to be reversed at the node."""

    def __init__(self, session: Session, mics_m: Floats) -> None:
        self._session, self._mics_m = session, mics_m
        self._swapped, self._reversed, self._mended = np.zeros((3, len(mics_m)), bool)
        self._spacings_m = np.linalg.norm(mics_m[:, 1] - mics_m[:, 0], axis=-1)
        conditions = np.array([session.statuses[node.id].condition for node in session.nodes])
        self._live = conditions != "dropped"
        self._tried = ~self._live | (self._spacings_m < _WIDE_M)
        self._oriented = self._live.sum() < _WITNESSES
        self._votes = np.zeros((2, len(mics_m)))
        self._points = 0

    def decode(self, query: Delays) -> Heard:
        peaks = self._gathered(query)
        heard = self._heard(peaks)
        if not self._oriented and self._swap_all(peaks, heard):
            heard = self._heard(peaks)
        if self._swap_some(peaks, heard):
            heard = self._heard(peaks)
        if (mended := self._reverse_some(query, peaks, heard)) is not None:
            heard = self._heard(mended)
        return heard

    def mark_nodes(self) -> None:
        for wrong, reason in (
            (self._swapped, "its channels were swapped"),
            (self._reversed, "one microphone had reversed polarity"),
        ):
            for index in np.flatnonzero(wrong & self._live):
                self._session.mark(self._session.nodes[index].id, "corrected", reason)

    def _swap_all(self, peaks: Peaks, heard: Heard) -> bool:
        """Someone may have taken left for right throughout. The loudest voice tells."""
        self._oriented = len(heard.frames) >= _TELLING_POINTS
        if np.median(self._agreement(peaks).shares(heard.frames, heard.points_m)) > _SOUND_SHARE:
            return False
        (wired, _), (mirrored, points) = map(
            self._loudest, (peaks, Peaks(-peaks.delays, peaks.values))
        )
        if points < _TELLING_POINTS or mirrored < _MIRROR_RATIO * wired:
            return False
        self._swapped, self._oriented = ~self._swapped, True
        self._votes[:], self._points = 0, 0
        return True

    def _loudest(self, peaks: Peaks) -> tuple[float, int]:
        """The first voice's evidence, and its number of points."""
        first = next(voices(self._agreement(peaks), self._session.grid), Heard.merged([]))
        return self._agreement(peaks).at(first.frames, first.points_m).sum(), len(first.frames)

    def _swap_some(self, peaks: Peaks, heard: Heard) -> bool:
        self._votes += self._agreement(peaks).votes(heard.frames, heard.points_m)
        self._points += len(heard.frames)
        wired, swapped = self._votes
        wrong = _cures(swapped, wired, self._points) & ~self._mended
        self._swapped ^= wrong
        self._mended |= wrong
        return bool(wrong.any())

    def _reverse_some(self, query: Delays, peaks: Peaks, heard: Heard) -> Peaks | None:
        """Try each node that agrees with nobody once. The new delays, if that cured any."""
        if len(heard.frames) < _TELLING_POINTS:
            return None
        before = self._agreement(peaks)
        shares = before.shares(heard.frames, heard.points_m)
        hears = peaks.values[:, heard.frames].any(axis=(1, 2))
        suspects = hears & ~self._tried & (shares < _SUSPECT_SHARE * np.median(shares))
        if not suspects.any():
            return None
        self._tried |= suspects
        self._reverse(suspects)
        trial = self._gathered(query)
        votes = self._agreement(trial).votes(heard.frames, heard.points_m)
        old = before.votes(heard.frames, heard.points_m)[0]
        # Side lobes can mimic an error of heading, but only true polarity raises the peaks.
        old_tops, tops = (each.values[:, heard.frames].max(-1).sum(-1) for each in (peaks, trial))
        cured = (
            suspects & (tops > _CLEARER * old_tops) & _cures(votes.max(0), old, len(heard.frames))
        )
        self._reverse(suspects & ~cured)
        self._swapped ^= cured & (votes[1] > votes[0])
        self._mended |= cured
        if not cured.any():
            return None
        rows = cured[:, None, None]
        return Peaks(
            np.where(rows, trial.delays, peaks.delays), np.where(rows, trial.values, peaks.values)
        )

    def _reverse(self, which: Bools) -> None:
        ids = [self._session.nodes[index].id for index in np.flatnonzero(which)]
        self._session.exchange.ask(dict.fromkeys(ids, Rewire(reverse=True)), Done)
        self._reversed ^= which

    def _heard(self, peaks: Peaks) -> Heard:
        if (settings := self._session.settings).decoder == "thesis":
            peaks = _thesis_choice(peaks, RATE_HZ / settings.sound_speed)
        return Heard.merged(list(voices(self._agreement(peaks), self._session.grid)))

    def _agreement(self, peaks: Peaks) -> Agreement:
        delays = np.where(self._swapped[:, None, None], -peaks.delays, peaks.delays)
        return Agreement(Peaks(delays, peaks.values), self._mics_m, self._session.grid.points_m)

    def _gathered(self, query: Delays) -> Peaks:
        """(node, frame, peak), as path differences in metres."""
        total = self._session.sum(query)
        if total.shape != (2, len(self._mics_m), query.frames, SENT_PEAKS):
            raise NodesLost({self._session.nodes[-1].id: "sent delays that are not of this round"})
        paths_m = total[0] * self._spacings_m[:, None, None] / PATH_STEPS
        return Peaks(paths_m, total[1] * VALUE_STEP)


def _cures(rewired: Floats, wired: Floats, points: int) -> Bools:
    """Which nodes' votes for so many points are clearly higher once rewired."""
    lead = rewired - _CURE_RATIO * np.maximum(wired, 0)
    return np.asarray(lead > _CURE_SIGNIFICANCE * math.sqrt(points))


def _thesis_choice(peaks: Peaks, samples_per_m: float) -> Peaks:
    """The thesis's best and second-best combinations of the first pass's paths."""
    chosen = second_pass(Peaks(peaks.delays[..., :2] * samples_per_m, peaks.values[..., :2]))
    values = chosen.values.copy()
    values[..., 1] *= chosen.delays[..., 1] != chosen.delays[..., 0]  # A shared peak counts once.
    return Peaks(chosen.delays / samples_per_m, values)
