"""Compares an estimate with the truth, as far as the two allow."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np

from dalas_coordinator.matching import RADIUS_M, Presence, errors_m, offsets_m
from dalas_coordinator.scene.turns import within
from dalas_dsp.errors import InputError
from dalas_dsp.signals import Signal
from dalas_sim.alignment import MAX_SHIFT_S, probe_starts
from dalas_sim.diarization import diarization_error
from dalas_sim.frames import Placing, landmarks_m, without_places
from dalas_sim.pairing import bearing_error_deg, pair_by_speech, pair_people
from dalas_sim.quality import Quality, References, mean
from dalas_sim.truth import Account, Talker

_OTHER_UNITS_M = 30.0  # A truth that is nearer than this was simply missed.
_STEP_S = 0.1
_POINT_LASTS_S = 0.25  # A track has at least four points a second while its speaker talks.
_LEAST_LANDMARKS = 3  # Fewer can be laid on the truth almost whatever their errors.
_COVERS = 2  # An uncertainty covers an error of up to this many times itself.


@dataclass(frozen=True)
class SpeakerScore:
    """One true speaker. `match` is the estimate's id for them, or None if they were missed.

    `error_m` is on the floor plan. `_in` figures are of the nearest microphone, and `_out` figures
    of the separated voice. A figure is None where the truth or the estimate does not allow it.
    """

    id: str
    position: tuple[float, float, float] | None
    match: str | None = None
    found_position: tuple[float, float, float] | None = None
    error_m: float | None = None
    height_error_m: float | None = None
    followed: float | None = None
    sir_in_db: float | None = None
    sir_out_db: float | None = None
    sdr_in_db: float | None = None
    sdr_out_db: float | None = None
    stoi_in: float | None = None
    stoi_out: float | None = None
    lost: float | None = None
    covered: bool | None = None
    error_deg: float | None = None


@dataclass(frozen=True)
class Score:
    """`extras` are the ids of estimates that match nobody; `notes` explain missing figures."""

    speakers: tuple[SpeakerScore, ...]
    extras: tuple[str, ...]
    der: float | None
    notes: tuple[str, ...]
    separated: bool  # False if the estimate has speakers or tracks, and no voices.
    # For each true noise's id, the estimate's id for it, or None if it was missed.
    noises: Mapping[str, str | None] = field(default_factory=dict)
    map_error_cm: float | None = None  # Only for an estimate that placed the devices itself.

    @property
    def misses(self) -> tuple[str, ...]:
        return tuple(speaker.id for speaker in self.speakers if speaker.match is None)

    @property
    def count(self) -> int:
        """How many speakers the estimate has."""
        return len(self.speakers) - len(self.misses) + len(self.extras)

    @property
    def count_right(self) -> bool:
        """Everybody was found, and nobody else."""
        return not (self.misses or self.extras)

    @property
    def error_m(self) -> float | None:
        """The mean over the speakers found."""
        return mean(speaker.error_m for speaker in self.speakers)

    @property
    def error_deg(self) -> float | None:
        """Likewise for their bearings."""
        return mean(speaker.error_deg for speaker in self.speakers)

    def summary(self) -> dict[str, float | None]:
        """One number for each figure, over all speakers.

        So that losing a hard speaker does not pay, one without a voice counts as their microphone.
        """
        figures: dict[str, float | None] = {
            "true_count": len(self.speakers),
            "count": self.count,
            "count_right": int(self.count_right),
            "misses": len(self.misses),
            "extras": len(self.extras),
            "error_m": self.error_m,
            "error_deg": self.error_deg,
            "map_error_cm": self.map_error_cm,
            "followed": mean(speaker.followed for speaker in self.speakers),
            "covered": mean(speaker.covered for speaker in self.speakers),
            "der": self.der,
            "lost": mean(speaker.lost for speaker in self.speakers),
            "noises_found": mean(match is not None for match in self.noises.values()),
        }
        for name in ("sir_{}_db", "sdr_{}_db", "stoi_{}"):
            before = [getattr(speaker, name.format("in")) for speaker in self.speakers]
            after = [getattr(speaker, name.format("out")) for speaker in self.speakers]
            pairs = [(a, a if b is None else b) for a, b in zip(before, after, strict=True)]
            pairs = pairs if self.separated else []
            figures[name.format("in")] = mean(before)
            figures[name.format("out")] = mean(b for _, b in pairs)
            figures[name.format("gain")] = mean(b - a for a, b in pairs if a is not None)
        return figures

    def to_dict(self) -> dict[str, Any]:
        speakers = [asdict(speaker) for speaker in self.speakers]
        return {
            **self.summary(),
            "speakers": speakers,
            "extra_ids": self.extras,
            "noises": dict(self.noises),
            "notes": self.notes,
        }

    def _repr_html_(self) -> str:
        from dalas_coordinator.output.notebook import html
        from dalas_sim.score_table import score_table

        return html([score_table(self)])


class Scorer:
    """Scores any number of estimates against one truth, measuring its microphones once."""

    def __init__(self, truth: Account, radius_m: float = RADIUS_M) -> None:
        if not 0 < radius_m < math.inf:
            raise InputError(f"radius_m = {radius_m:g}: must be a positive number of metres")
        self._truth, self._radius_m = truth, radius_m
        heard = [t for t in truth.speakers if t.audio is not None and probe_starts(t.audio)]
        self._rows = {talker.id: row for row, talker in enumerate(heard)}
        self._references = References([t.audio for t in heard if t.audio]) if heard else None
        self._inputs = {talker.id: self._quality(talker, talker.microphone) for talker in heard}

    def score(self, estimate: Account) -> Score:
        notes: list[str] = []
        map_error_cm = None
        if estimate.calibrated:
            estimate, pairs, map_error_cm = self._laid_on_truth(estimate, notes.append)
        elif not (pairs := pair_people(self._truth, estimate, self._radius_m)):
            self._refuse_other_units(estimate)
        true, found = self._truth.speakers, estimate.speakers
        if not pairs and self._truth.turns is None and any(not t.position for t in (*true, *found)):
            notes.append("People without positions are matched by turns; the truth needs an RTTM.")
        voices = [talker.audio is not None for talker in found]
        separated = any(voices) or not (voices or estimate.tracked)
        speakers = []
        for index, talker in enumerate(true):
            match = found[pairs[index]] if index in pairs else None
            figures = self._place(talker, match, estimate)
            figures |= _named(self._inputs.get(talker.id), "in")
            if separated:
                figures |= self._voice(talker, match.audio if match else None, notes.append)
            speakers.append(SpeakerScore(talker.id, talker.position, **figures))
        extras = [talker for index, talker in enumerate(found) if index not in pairs.values()]
        notes += self._noises_among(extras)
        der = None
        if self._truth.turns is not None and estimate.turns is not None:
            der = diarization_error(self._truth.turns, estimate.turns)
        labels = (self._truth.turns or {}).keys() - {talker.id for talker in self._truth.speakers}
        if labels:
            notes.append(
                f"The RTTM's {', '.join(map(repr, sorted(labels)))} match no id in the truth, "
                "and count only towards the diarization error."
            )
        extra_ids, noises = tuple(e.id for e in extras), self._noises_matched(estimate)
        return Score(tuple(speakers), extra_ids, der, tuple(notes), separated, noises, map_error_cm)

    def _laid_on_truth(
        self, estimate: Account, note: Callable[[str], None]
    ) -> tuple[Account, dict[int, int], float | None]:
        """A self-calibrated estimate in the truth's frame, its pairs, and its map error in cm."""
        roughly, devices_m = without_places(estimate), landmarks_m(self._truth, estimate, {})
        if devices_m.shape[1] > 1:
            roughly = Placing.best(*devices_m).of_account(estimate)
        pairs = pair_by_speech(self._truth, roughly, self._radius_m)
        found_m, true_m = landmarks_m(self._truth, estimate, pairs)
        if len(true_m) < _LEAST_LANDMARKS:
            as_it_lies = pair_people(self._truth, estimate, self._radius_m)
            if len(as_it_lies) >= max(len(pairs), 1):  # A corrected layout keeps its frame.
                return estimate, as_it_lies, None
            note(
                f"Positions are not scored: the result has a frame of its own, and shares fewer "
                f"than {_LEAST_LANDMARKS} placed people and nodes with the truth."
            )
            return without_places(estimate), pairs, None
        placing = Placing.best(found_m, true_m)
        off_m = np.linalg.norm((placing.of_points(found_m) - true_m)[:, :2], axis=1)
        return placing.of_account(estimate), pairs, 100 * math.sqrt(np.mean(off_m**2))

    def _noises_matched(self, estimate: Account) -> dict[str, str | None]:
        """One to one, as people who keep still are."""
        true, found = (
            Account(
                tuple(Talker(noise.id, noise.position) for noise in account.noises),
                {noise.id: np.reshape(noise.times_s, (-1, 2)) for noise in account.noises},
            )
            for account in (self._truth, estimate)
        )
        pairs = pair_people(true, found, self._radius_m)
        return {
            noise.id: estimate.noises[pairs[index]].id if index in pairs else None
            for index, noise in enumerate(self._truth.noises)
        }

    def _noises_among(self, extras: list[Talker]) -> Iterator[str]:
        for extra in extras:
            gaps_m = {
                f"{noise.id} ({noise.kind})": math.dist(extra.position[:2], noise.position[:2])
                for noise in self._truth.noises
                if extra.position and noise.position
            }
            if min(gaps_m.values(), default=math.inf) <= self._radius_m:
                yield f"{extra.id} is at the noise {min(gaps_m, key=gaps_m.__getitem__)}."

    def _refuse_other_units(self, estimate: Account) -> None:
        true_m, found_m = self._truth.positions_m[:, None, :2], estimate.positions_m[:, :2]
        if (np.linalg.norm(true_m - found_m, axis=-1) < _OTHER_UNITS_M).any():
            return
        for unit, per_m in (("centimetres", 100), ("millimetres", 1000)):
            if (np.linalg.norm(true_m / per_m - found_m, axis=-1) <= self._radius_m).any():
                talker = self._truth.speakers[0]
                raise InputError(
                    f"the true position of {talker.id!r}, {talker.position}, seems to be in "
                    f"{unit}; give metres"
                )

    def _place(self, talker: Talker, match: Talker | None, estimate: Account) -> dict[str, Any]:
        """The figures of where someone was."""
        follows = estimate.tracked or (talker.path is not None and estimate.turns is not None)
        if match is None:
            nowhere = estimate.speakers and not any(other.position for other in estimate.speakers)
            return {"followed": 0.0 if follows and not nowhere else None}
        figures: dict[str, Any] = {
            "match": match.id,
            "found_position": match.position,
            "error_deg": bearing_error_deg(talker, match),
        }
        if talker.position is None or match.position is None:
            return figures
        true, found = self._truth.presence(talker), estimate.presence(match)
        figures["error_m"], figures["height_error_m"] = errors_m(true, found, self._radius_m)
        if follows:
            figures["followed"] = self._followed(true, found, fixed=match.path is None)
        if match.uncertainty_m is not None:
            off_m = math.dist(match.position[:2], true.usual_m[:2])
            figures["covered"] = bool(off_m <= _COVERS * match.uncertainty_m)
        return figures

    def _voice(
        self, talker: Talker, voice: Signal | None, note: Callable[[str], None]
    ) -> dict[str, Any]:
        """The figures of someone's separated voice. Without one, all of their speech is lost."""
        quality = self._quality(talker, voice)
        if voice and talker.audio and (problem := self._problem(talker, quality)):
            note(f"{talker.id}: {problem}")
        if not self._references or talker.id not in self._rows:
            return {}
        lost = self._references.lost(self._rows[talker.id], voice) if voice else 1.0
        return _named(quality, "out") | {"lost": lost}

    def _quality(self, talker: Talker, signal: Signal | None) -> Quality | None:
        if not self._references or signal is None or talker.id not in self._rows:
            return None
        if talker.path is None:
            return self._references.quality(self._rows[talker.id], signal)
        return self._references.quality_by_turn(self._rows[talker.id], signal)

    def _problem(self, talker: Talker, quality: Quality | None) -> str | None:
        if talker.id not in self._rows:
            return "the reference audio is silent, so the voice is not scored"
        if quality is None:
            return "the separated voice is silent"
        if not quality.recognised:
            return f"the reference was not recognised in the voice, within ±{MAX_SHIFT_S} s"
        if len(self._rows) < len(self._truth.speakers):
            return "SIR leaves out the speakers who have no reference audio"
        return None

    def _followed(self, true: Presence, found: Presence, *, fixed: bool) -> float | None:
        """The share of someone's speech during which their estimate has a point near them."""
        turns = true.turns_s if len(true.turns_s) else true.path[[0, -1], 0][None]
        times_s = np.arange(0, turns.max(), _STEP_S)
        times_s = times_s[within(turns, times_s)]
        if fixed:
            near = offsets_m(true, found, times_s)[0] <= self._radius_m
        else:
            points_s = found.path[:, 0]
            good_s = points_s[offsets_m(true, found, points_s)[0] <= self._radius_m]
            near = within(good_s[:, None] + [-_POINT_LASTS_S, _POINT_LASTS_S], times_s)
        return float(near.mean()) if len(near) else None


def _named(quality: Quality | None, side: str) -> dict[str, float | None]:
    if quality is None:
        return {}
    return {
        f"sir_{side}_db": quality.sir_db,
        f"sdr_{side}_db": quality.sdr_db,
        f"stoi_{side}": quality.stoi,
    }
