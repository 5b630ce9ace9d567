"""The estimator beat by beat: the ring's ψ says which tracks sound, and so which live and die.

These are the steps of a round's `Pipeline`, each taken a little further in every beat.
"""

from __future__ import annotations

import itertools

import numpy as np

from dalas_coordinator.live.motion import Motion
from dalas_coordinator.live.sums import Sums
from dalas_coordinator.live.track import Knot, Track
from dalas_coordinator.scene.deaths import distinct, wins, with_leads
from dalas_coordinator.scene.ring import hypotheses
from dalas_coordinator.scene.search.births import pooled, without_echoes
from dalas_coordinator.scene.search.space import SourceSpace, tempered
from dalas_coordinator.scene.signatures import peaks_near
from dalas_coordinator.scene.turns import USUAL_ECHO
from dalas_dsp.arrays import Floats
from dalas_dsp.baseline import LAG_M, at_every_lag
from dalas_dsp.onsets import FRAME_S
from dalas_protocol.messages.estimator import FIRST_WEIGHT, Hypothesis
from dalas_protocol.messages.live import BEAT_FRAMES, BEAT_S, PSI_STEP

_MOST_TRACKS = 16
_LEAD_FRAMES = 96  # Whether one source is another's echo is judged over three seconds.
_ECHO_BEATS = 24  # What comes and goes with a known source is learnt over six,
_BIRTH_BEATS = 4  # and new sources are sought in the last one.
_CARRIED_FRAMES = 4  # ψ starts from its mean over the last frames of the beat before.

# These count standard errors.
_SOUNDING = 1.0  # A track sounds in a beat in which it wins so many.
_BIRTH_SRP = 2.0
_FOUND_SRP = 2.5  # A walker who does not sound is still followed to a peak of this height.
_PEAK = 1.5  # A baseline's own peak counts from this height, as the others have vouched for it.

_DILUTION = 8.0  # A place is fixed if a peak that is 1 cm out moves it by no more centimetres,
_WORSE = 3.0  # or by no more than so many times what it would with every node present.

_MAY_WALK = 0.1  # From this chance on, a track that falls silent is sought
_SOUGHT_BEATS = 6  # for so long.
_TRIAL_BEATS = 2  # A track without proof may be silent for so long,
_HELD_PROOF = 10.0  # and for a beat more whenever its squared proof grows by this.
_YOUNG_BEATS = 8  # A track that has sounded in fewer starts anew
_ELSEWHERE_M = 0.3  # if its curves put it so far away.


def _frames_of(beat: int, count: int = BEAT_FRAMES) -> range:
    """So many frames, up to the end of a beat."""
    return range((beat + 1) * BEAT_FRAMES - count, (beat + 1) * BEAT_FRAMES)


def _middle_s(beat: int) -> float:
    return (beat + 0.5) * BEAT_S


class Tracker:
    def __init__(self, space: SourceSpace) -> None:
        self._space, self._layout = space, space.layout
        self.tracks: list[Track] = []
        self._ids = itertools.count()
        self._residuals: Floats = np.zeros(0)  # (beat, baseline, coarse lag)

    def supposed(self, beat: int) -> tuple[dict[str, list[Hypothesis]], list[int], list[int]]:
        """What each node is to suppose in a beat, where ψ starts, and which tracks are young."""
        for track in self.tracks:
            track.motion.aim(_middle_s(beat))
        sources = [track.hypothesis(_frames_of(beat)) for track in self.tracks]
        starts = (max(s.psi[-_CARRIED_FRAMES:].mean(), FIRST_WEIGHT) for s in sources)
        parts = hypotheses(sources, self._layout, _frames_of(beat), list(self._layout.baselines_of))
        young = [track.id for track in self.tracks if track.young]
        return parts, [round(start / PSI_STEP) for start in starts], young

    def step(self, beat: int, sums: Sums) -> list[Track]:
        """Take in what the nodes found. Returns the tracks that sounded."""
        for row, track in enumerate(self.tracks):
            track.advance()
            track.values[:2, -BEAT_FRAMES:] = sums.psi[row], sums.evidence[row]
            track.traits[-2] = sums.traits.get(track.id, 0)
        frames, sounding = _frames_of(beat, _LEAD_FRAMES), []
        led = with_leads([t.source(frames) for t in self.tracks], frames, self._layout, USUAL_ECHO)
        residuals = self._unexplained(beat, sums.residuals)
        latest = residuals[-1]
        for track, source in zip(self.tracks, led, strict=True):
            track.values[2, -BEAT_FRAMES:] = source.lead[-BEAT_FRAMES:]
            won, own = wins(source)[-BEAT_FRAMES:].sum(), sums.curves.get(track.id)
            if won > _SOUNDING:
                if not track.proof:
                    track.backdate(beat)
                track.heard, track.proof = beat, track.proof + won
                variances_m2, motion = self._follow(track, beat, own, latest, 0), track.motion
                at = _middle_s(beat) / FRAME_S, motion.point_m, motion.tdoas_m
                witnesses = sums.present.mean() * self._fixed(motion.point_m, sums.present)
                track.knots.append(Knot(*at, variances_m2, motion.walking, witnesses))
                if witnesses:
                    self._reconsider(track, beat, own, sums.present)
                sounding.append(track)
            elif beat - track.heard <= _SOUGHT_BEATS and track.motion.walking > _MAY_WALK:
                self._follow(track, beat, own, latest, _FOUND_SRP)
        self._births(beat, residuals, sums.present)
        return sounding

    def deaths(self, beat: int) -> list[Track]:
        """Remove and return those that were silent for too long, or are another's double."""
        alive = [track for track in self.tracks if beat - track.heard < _patience_beats(track)]
        # A newborn has no proof, and must still get its trial.
        recent = sorted(alive, key=lambda track: -track.heard)[:_MOST_TRACKS]
        ranked = [t.source(_frames_of(beat)) for t in sorted(recent, key=lambda t: -t.proof)]
        kept = {source.id for source in distinct(ranked, self._layout)}
        dead = [track for track in self.tracks if track.id not in kept]
        self.tracks = [track for track in self.tracks if track.id in kept]
        return dead

    def _follow(
        self, track: Track, beat: int, own: Floats | None, residual: Floats, least: float
    ) -> Floats:
        """The M-step for its signature, from its own or the residual GCC-PHAT (baseline, lag).

        All baselines together choose the likeliest TDOAs, and each then takes its nearest peak.
        Returns their variances. Nothing is taken from an SRP that does not reach `least`.
        """
        motion, curves = track.motion, at_every_lag(residual if own is None else own)
        origins_m = self._layout.origins_m(motion.tdoas_m) * (own is not None)
        motion.predict(_middle_s(beat))
        guesses_m, costs, slack_m2 = motion.guesses()
        heard = _heard_at(curves, guesses_m - origins_m)
        srp = np.maximum(heard @ self._layout.nearness(motion.point_m), 0)
        if srp[best := (srp**2 - costs).argmax()] < least:
            return np.full(len(curves), np.inf)
        (tdoas_m,), (variances_m2,), _ = peaks_near(
            curves[None], origins_m[None], guesses_m[best][None], slack_m2[None], _PEAK
        )
        motion.update(tdoas_m, variances_m2)
        return np.asarray(variances_m2)

    def _reconsider(self, track: Track, beat: int, own: Floats | None, present: Floats) -> None:
        """A newborn may lie on a near device's bearing, but at the wrong range."""
        old = track.motion
        windowed = self._layout.origins_m(old.tdoas_m).any()  # Such curves show nowhere else.
        if own is None or windowed or not track.young:
            return
        track.curves, track.counts = track.curves + own, track.counts + present
        track.young_beats -= 1
        curves = at_every_lag(track.curves / np.sqrt(np.maximum(track.counts, 1))[:, None])
        (point_m,) = self._space.relocated(curves[None], old.point_m[None])
        # The SRP favours places near a device, so the baselines must also agree unweighted.
        here, there = _heard_at(curves, np.array([old.tdoas_m, self._layout.tdoas_m(point_m)]))
        far = np.linalg.norm((point_m - old.point_m)[:-1]) > _ELSEWHERE_M
        if far and there.sum() > here.sum():
            track.motion = new = Motion(self._layout, point_m.astype(float), _middle_s(beat))
            track.knots = [
                k._replace(point_m=new.point_m, tdoas_m=new.tdoas_m) for k in track.knots
            ]

    def _unexplained(self, beat: int, residuals: Floats) -> Floats:
        """The last beats' GCC-PHAT (beat, baseline, coarse lag), less the tracks' echoes."""
        if not self._residuals.size:
            self._residuals = np.zeros((_ECHO_BEATS, *residuals.shape), np.float32)
        self._residuals = np.concatenate([self._residuals[1:], residuals[None]])
        frames = _frames_of(beat, _ECHO_BEATS * BEAT_FRAMES)
        known = [track.source(frames) for track in self.tracks]
        return without_echoes(self._residuals, frames, known, BEAT_FRAMES)[-_BIRTH_BEATS:]

    def _births(self, beat: int, residuals: Floats, present: Floats) -> None:
        """The SRP's highest peak, in the last beat or over the last second. ψ decides on it."""
        taken_m = np.reshape(
            [t.motion.point_m for t in self.tracks], (-1, self._layout.coordinates)
        )
        found = [
            self._space.peaks(pooled(residuals[-beats:]), taken_m, 1) for beats in (1, _BIRTH_BEATS)
        ]
        points_m, heights = map(np.concatenate, zip(*found, strict=True))
        if heights.max(initial=0) <= _BIRTH_SRP:
            return
        if self._fixed(point_m := points_m[heights.argmax()].astype(float), present):
            motion = Motion(self._layout, point_m, _middle_s(beat))
            self.tracks.append(Track(next(self._ids), motion, beat, beat, young_beats=_YOUNG_BEATS))
            self._residuals[-_BIRTH_BEATS:] = 0

    def _fixed(self, point_m: Floats, present: Floats) -> bool:
        """Do the baselines that are present fix a place in the room? One device gives a bearing.

        It is judged by the dilution of precision: the metres that a metre of TDOA is worth.
        """
        if present.all() or not self._layout.placed:
            return True
        slopes = self._layout.jacobians(point_m)[:, :-1]
        now, at_best = (
            (abs(np.linalg.eigvalsh(slopes.T * each @ slopes)[0]) + 1e-12) ** -0.5
            for each in (present, 1)
        )
        return bool(now <= max(_DILUTION, _WORSE * at_best))


def _heard_at(curves: Floats, tdoas_m: Floats) -> Floats:
    """Each baseline's term of the SRP, from curves (baseline, lag) at TDOAs (row, baseline)."""
    lags = np.rint(tdoas_m / LAG_M).astype(int) + curves.shape[1] // 2
    return np.asarray(tempered(curves)[np.arange(len(curves)), lags.clip(0, curves.shape[1] - 1)])


def _patience_beats(track: Track) -> float:
    """A seat is held for longer the more was said there. A walker has soon gone elsewhere."""
    held = _TRIAL_BEATS + track.proof**2 / _HELD_PROOF
    return min(held, _SOUGHT_BEATS) if track.motion.walking > 0.5 else held
