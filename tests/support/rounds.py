"""Small scenes, and ways to compare what rounds give."""

import subprocess
import sys
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np

import dalas
from dalas_dsp.signals import ArraySignal
from dalas_protocol.codec import VERSION, Frame, encode, encode_frame
from dalas_protocol.messages.membership import Open

DALAS = str(Path(sys.executable).with_name("dalas"))
ROOT = Path(__file__).parents[2]


@cache
def scene(**options):
    return dalas.simulate(**options)


def small_scene():
    return scene(nodes=5, speakers=2, duration_s=2.0, room=(4, 4, 3), sabine_t60=0.15, seed=1)


def without(network, ids):
    return replace(network, nodes=tuple(node for node in network.nodes if node.id not in ids))


def altered(network, index, change):
    """The network with `change(samples)` applied to one node's (2, sample) recording."""
    nodes = list(network.nodes)
    audio = nodes[index].audio
    nodes[index] = replace(nodes[index], audio=ArraySignal(change(audio.read()), audio.rate_hz))
    return replace(network, nodes=tuple(nodes))


def dropped(result):
    return {node.id for node in result.nodes if node.status == "dropped"}


def assert_same(result, expected):
    assert result.speakers == expected.speakers
    np.testing.assert_array_equal(result.psi, expected.psi)
    for ours, theirs in zip(result.speakers, expected.speakers, strict=True):
        np.testing.assert_array_equal(ours.audio, theirs.audio)


def assert_found(positions, truth, within_m=0.15):
    """Everybody, and nobody else."""
    gaps = np.linalg.norm(np.reshape(positions, (-1, 1, 3))[..., :2] - truth[:, :2], axis=-1)
    assert gaps.shape == (len(truth), len(truth))
    assert gaps.min(axis=0).max() < within_m


def opening(round_id, epoch=0):
    """The frame with which a coordinator starts a round at the small scene's first node."""
    payload = encode(Open(small_scene().network.nodes[0].mics_m, 343.0))
    return encode_frame(Frame(VERSION, round_id, epoch, 0, "Open", False, payload))


def command(*arguments, **options):
    line = [DALAS, *map(str, arguments)]
    return subprocess.run(line, capture_output=True, text=True, timeout=180, **options)
