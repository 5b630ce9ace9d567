"""Puts voices and noises into the room, as sources."""

from __future__ import annotations

import numpy as np

from dalas_dsp.arrays import Floats
from dalas_sim import placement
from dalas_sim.motion import Motion, SeatChange, motion_of, seat_changes
from dalas_sim.noises import clatter, fan_noise, mains_hum
from dalas_sim.options import SceneOptions
from dalas_sim.room import LEAD, Shoebox, measured_responses
from dalas_sim.seating import Seating
from dalas_sim.seeds import rng_for
from dalas_sim.sources import Mover, Source, Still, Walker
from dalas_sim.speech import Playback
from dalas_sim.truth import Noise, speech_turns


def staged_voices(
    options: SceneOptions,
    box: Shoebox,
    mics_m: Floats,
    seating: Seating,
    speech: list[Playback],
    turns: list[Floats],
) -> tuple[list[Source], list[Motion]]:
    """Each speaker, as the cheapest kind of source that can follow their motion."""
    routes: dict[int, placement.Walk | SeatChange] = {}
    changes = seat_changes(turns[options.walkers :], options.seat_changes)
    rng = rng_for(options, "new seats")
    for index, span_s in changes.items():
        routes[options.walkers + index] = SeatChange(*span_s, seating.take_seat(rng))
    rng = rng_for(options, "walks")
    routes |= {index: seating.walk(index, rng) for index in range(options.walkers)}

    voices: list[Source] = []
    motions, rng = [], rng_for(options, "poses")
    for index, (dry, here_m) in enumerate(zip(speech, seating.speakers_m, strict=True)):
        route = routes.get(index)
        motions.append(
            motion := motion_of(index, here_m, route, box.room, options, rng.spawn(1)[0])
        )
        walk = route if isinstance(route, placement.Walk) else None
        if options.rirs:
            voices.append(Still(dry, measured_responses(options.rirs[index], len(mics_m))))
        elif walk and not (options.directional or options.sway):
            voices.append(Walker(dry, walk, box, mics_m))
        elif motion.moves or motion.turns:
            voices.append(Mover(dry, motion, walk.speed if walk else 0, box, mics_m))
        elif options.directional:
            voices.append(Still(dry, box.mouth_responses(here_m, motion.headings[0, 1], mics_m)))
        else:
            voices.append(Still(dry, box.responses(here_m, mics_m)))
    return voices, motions


def steady_noises(
    options: SceneOptions, box: Shoebox, mics_m: Floats, seating: Seating, length: int
) -> list[tuple[Still, float]]:
    """Any fan and hum, each with the level in dB that it is to have."""
    noises = []
    if options.fan_db is not None:
        rng = rng_for(options, "fan")
        spot_m = placement.free_spot(box.room, seating.mics_m, seating.speakers_m, rng)
        noises.append((fan_noise(rng), box.responses(spot_m, mics_m), options.fan_db))
    if options.hum_db is not None:  # It is electrical: the same in every channel.
        wires = np.tile(np.eye(LEAD + 1, dtype=np.float32)[LEAD], (len(mics_m), 1))
        noises.append((mains_hum(rng_for(options, "hum")), wires, options.hum_db))
    return [
        (Still(Playback(loop, [(0, length)], length), responses), level_db)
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
