"""Scenes for counting and locating, and a check of what was found."""

from dataclasses import replace

import numpy as np

import dalas
from dalas_dsp.signals import ArraySignal
from tests.support.rounds import scene

SEATS = ((1.62, 1.83, 1.5), (3.37, 3.14, 1.5))


def room(**options):
    """Two people and eight nodes in an ordinary room."""
    usual = {
        "nodes": 8,
        "room": (5, 5, 3),
        "sabine_t60": None if "t60" in options else 0.3,
        "snr_db": 25,
        "duration_s": 4.0,
        "at": SEATS,
    }
    return scene(**(usual | options))


def locate(network, **options):
    return dalas.run(network, separation="none", **options)


def recordings(network):
    """(node, channel, sample)."""
    return np.array([node.audio.read() for node in network.nodes])


def playing(network, audio):
    """The same layout with other recordings."""
    both = zip(network.nodes, audio, strict=True)
    nodes = (replace(node, audio=ArraySignal(samples, 16_000)) for node, samples in both)
    return replace(network, nodes=tuple(nodes))


def errors_m(result, positions_m):
    """Each position's distance to a speaker, on the floor plan. The count must match."""
    assert len(result.speakers) == len(positions_m)
    found_m = np.array([speaker.position for speaker in result.speakers])
    gaps_m = np.linalg.norm(np.array(positions_m)[:, None, :2] - found_m[:, :2], axis=-1)
    assert len(set(gaps_m.argmin(axis=1))) == len(positions_m)
    return gaps_m.min(axis=1)


def statuses(result):
    return {index: node.status for index, node in enumerate(result.nodes) if node.status != "ok"}
