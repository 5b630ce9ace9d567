"""Puts voices and noises into the room, as sources."""

from __future__ import annotations

from functools import cache

import numpy as np

from dalas_dsp.arrays import Floats
from dalas_protocol.geometry import Room
from dalas_sim import placement
from dalas_sim.motion import Motion, SeatChange, motion_of, seat_changes
from dalas_sim.noises import clatter, fan_noise, mains_hum
from dalas_sim.options import SceneOptions
from dalas_sim.reverberation import fitted_box, measured_t60_s, sabine_box
from dalas_sim.room import LEAD, Shoebox
from dalas_sim.seating import Seating
from dalas_sim.seeds import rng_for
from dalas_sim.sources import Mover, Source, Still, Walker
from dalas_sim.speech import Playback
from dalas_sim.truth import Noise, speech_turns

_PROBES, _PROBED_SPEAKERS = 24, 4  # T60 is measured on so many responses, from so many speakers.


def staged_motions(
    options: SceneOptions, room: Room, seating: Seating, turns: list[Floats]
) -> tuple[list[Motion], dict[int, placement.Walk]]:
    """Each speaker's place and heading over time, and the walkers' lines by their index."""
    changes = seat_changes(turns[options.walkers :], options.seat_changes)
    rng = rng_for(options, "new seats")
    moves = {
        options.walkers + index: SeatChange(*span_s, seating.take_seat(rng))
        for index, span_s in changes.items()
    }
    rng = rng_for(options, "walks")
    walks = {index: seating.walk(index, rng) for index in range(options.walkers)}
    rng = rng_for(options, "poses")
    motions = [
        motion_of(index, here_m, (moves | walks).get(index), room, options, rng.spawn(1)[0])
        for index, here_m in enumerate(seating.speakers_m)
    ]
    return motions, walks


def staged_box(
    options: SceneOptions, room: Room, sound_speed: float, seating: Seating, motions: list[Motion]
) -> tuple[Shoebox, float | None]:
    """The walls, and the T60 that the scene's own speakers and microphones measure with them."""
    poses = [motion.poses(np.zeros(1)) for motion in motions[:_PROBED_SPEAKERS]]
    if not poses:
        rng = rng_for(options, "seats")
        spot_m = placement.free_spot(room, seating.mics_m, seating.speakers_m, rng)
        poses = [(spot_m[None], np.zeros(1))]
    count = min(_PROBES // len(poses), len(seating.mics_m))
    mics_m = seating.mics_m[np.linspace(0, len(seating.mics_m) - 1, count).round().astype(int)]

    @cache
    def measure_s(box: Shoebox) -> float | None:
        responses = [
            box.mouth_responses(mouth_m, heading if options.directional else None, mics_m)
            if options.directional or options.sway
            else box.responses(mouth_m, mics_m)
            for (mouth_m,), (heading,) in poses
        ]
        return measured_t60_s(np.vstack(responses))

    if options.t60:
        box = fitted_box(room, options.t60, sound_speed, measure_s)
    else:
        box = sabine_box(room, options.sabine_t60 or 0, sound_speed)
    return box, measure_s(box) if box.tail_s else None


def staged_voices(
    options: SceneOptions,
    box: Shoebox,
    mics_m: Floats,
    seating: Seating,
    speech: list[Playback],
    motions: list[Motion],
    walks: dict[int, placement.Walk],
) -> list[Source]:
    """Each speaker, as the cheapest kind of source that can follow their motion."""
    voices: list[Source] = []
    for index, (dry, motion) in enumerate(zip(speech, motions, strict=True)):
        here_m, walk = seating.speakers_m[index], walks.get(index)
        if walk and not (options.directional or options.sway):
            voices.append(Walker(dry, walk, box, mics_m))
        elif motion.moves or motion.turns:
            voices.append(Mover(dry, motion, walk.speed if walk else 0, box, mics_m))
        elif options.directional:
            voices.append(Still(dry, box.mouth_responses(here_m, motion.headings[0, 1], mics_m)))
        else:
            voices.append(Still(dry, box.responses(here_m, mics_m)))
    return voices


def steady_noises(
    options: SceneOptions, box: Shoebox, mics_m: Floats, seating: Seating, length: int
) -> list[tuple[Still, float, float]]:
    """Any fan and hum, each with the level in dB that it is to have, and its dry RMS."""
    noises = []
    if options.fan_db is not None:
        rng = rng_for(options, "fan")
        spot_m = placement.free_spot(box.room, seating.mics_m, seating.speakers_m, rng)
        noises.append((fan_noise(rng), box.responses(spot_m, mics_m), options.fan_db))
    if options.hum_db is not None:  # It is electrical: the same in every channel.
        wires = np.tile(np.eye(LEAD + 1, dtype=np.float32)[LEAD], (len(mics_m), 1))
        noises.append((mains_hum(rng_for(options, "hum")), wires, options.hum_db))
    return [
        (Still(Playback(loop, [(0, length)], length), responses), level_db, 1.0)
        for loop, responses, level_db in noises
    ]


def staged_clatter(
    options: SceneOptions, box: Shoebox, mics_m: Floats, seating: Seating, length: int
) -> list[tuple[Still, Noise]]:
    """Each noise that comes and goes, and its entry in the truth."""
    noises, rng = [], rng_for(options, "noise spots")
    for index, (kind, dry) in enumerate(clatter(options, length, rng_for(options, "noises"))):
        listener = kind == "coughs" and index < len(options.noises)
        spot_m = seating.take_seat(rng) if listener else seating.take_surface(rng)
        noise = Noise(f"x{index + 1}", kind, tuple(spot_m.tolist()), speech_turns(dry))
        noises.append((Still(dry, box.responses(spot_m, mics_m)), noise))
    return noises
