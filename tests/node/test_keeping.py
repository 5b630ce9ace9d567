"""A node's own recording of a stream, on a disk that stalls or fails."""

import errno
import threading

import numpy as np
import pytest
import soundfile

from dalas_dsp.growing import GrowingWav
from dalas_dsp.signals import ArraySignal
from dalas_node.live import keeping
from dalas_node.live.ear import Ear
from dalas_protocol.post import LEAD_S
from dalas_sim.cards import Card, _Capture

RATE_HZ = 1000
SOUND = np.random.default_rng(0).uniform(0.1, 0.5, (2, 60 * RATE_HZ)).astype(np.float32)


def listened(folder, **faults):
    """An ear after 50 s."""
    card = Card(ArraySignal(SOUND, RATE_HZ), (50,), **faults)
    ear = Ear(lambda _: _Capture(card, SOUND), (folder, "take"))
    ear.network.add(0, LEAD_S)
    for time_s in np.arange(-1, 50, 0.25):
        ear.listen(LEAD_S + time_s)
    return ear


def kept(ear, folder):
    ear.close()
    return soundfile.read(folder / "take_001.wav")[0].T


def before_each_write(monkeypatch, action):
    append = GrowingWav.append
    monkeypatch.setattr(GrowingWav, "append", lambda *given: (action(), append(*given)))


@pytest.fixture
def disk(monkeypatch):
    """Nothing is written until it is set."""
    ready = threading.Event()
    before_each_write(monkeypatch, ready.wait)
    yield ready
    ready.set()


def test_a_disk_that_stalls_for_longer_than_the_tape_loses_nothing(disk, tmp_path):
    ear = listened(tmp_path)
    disk.set()
    np.testing.assert_allclose(kept(ear, tmp_path)[:, :49_000], SOUND[:, :49_000], atol=1e-4)
    assert ear.keeps


def test_a_disk_that_never_catches_up_ends_the_recording(disk, tmp_path, monkeypatch):
    monkeypatch.setattr(keeping, "_WAITING_VALUES", 20 * RATE_HZ)
    ear = listened(tmp_path)
    assert (ear.keeps, ear.trouble) == (False, "cannot keep its recording: the disk is too slow")
    disk.set()
    sound = kept(ear, tmp_path)
    assert 10_000 <= sound.shape[1] < 12_000
    np.testing.assert_allclose(sound, SOUND[:, : sound.shape[1]], atol=1e-4)


def test_nothing_is_added_at_a_wrong_time_after_a_write_has_failed(tmp_path, monkeypatch):
    writes = iter(range(100))

    def full_once():
        if next(writes) == 3:
            raise OSError(errno.ENOSPC, "No space left on device")

    before_each_write(monkeypatch, full_once)
    sound = kept(ear := listened(tmp_path), tmp_path)
    assert ear.trouble == "cannot keep its recording: No space left on device"
    assert sound.shape[1] >= 3000
    np.testing.assert_allclose(sound, SOUND[:, : sound.shape[1]], atol=1e-4)


def test_a_gap_longer_than_the_tape_erases_nothing_and_keeps_time_right(tmp_path):
    sound = kept(listened(tmp_path, unplugged_s=[(5.9, 40)]), tmp_path)
    for heard in (slice(5700), slice(42_000, 49_000)):
        np.testing.assert_allclose(sound[:, heard], SOUND[:, heard], atol=1e-4)
    assert not sound[:, 5900:40_000].any()
