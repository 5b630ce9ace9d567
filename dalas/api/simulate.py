"""Simulated scenes."""

from __future__ import annotations

from typing import Any

from dalas_sim.building import build_scene
from dalas_sim.options import scene_options
from dalas_sim.scene import Scene


def simulate(scene: str = "paper", **options: Any) -> Scene:
    """Simulate a room, its speakers and the nodes' recordings. Nothing is written.

    `scene` is "paper", "paper-distant", "paper-close" or "meeting". `options` are the fields of
    `dalas_sim.options.SceneOptions`, which are also the options of `dalas simulate`:

        scene = dalas.simulate(speakers=3, t60=0.4, seed=7)
        dalas.score(dalas.run(scene.network), scene)
        scene.write("my-scene")

    `room` may be a pyroomacoustics room with its microphones and sources; `mics` then says how
    many of those microphones each node has.
    """
    if hasattr(options.get("room"), "compute_rir"):
        from dalas_sim.pyroom import scene_in  # pyroomacoustics is slow to load.

        return scene_in(options.pop("room"), {"scene": scene, **options})
    return build_scene(scene_options({"scene": scene, **options}))
