"""Choosing a card, on a stand-in for PortAudio; and recording one, through PulseAudio."""

import json
import signal
import sys
import threading
import time
import tomllib
from contextlib import closing
from types import SimpleNamespace

import numpy as np
import pytest
from click.testing import CliRunner
from scipy.signal import correlate

import dalas
from dalas.cli.devices import devices
from dalas_dsp.errors import InputError
from dalas_node.live.sound_card import check_card, open_card
from tests.support.pulse import pulse_audio
from tests.support.rounds import command

PAIR = [[0, 0, 0], [0.1, 0, 0]]
RESPEAKER = "ReSpeaker 4 Mic Array (UAC1.0): USB Audio"
CARDS = [  # Name, channels, rates and interface.
    ("bcm2835 Headphones: - (hw:0,0)", 0, [48_000], 0),
    (f"{RESPEAKER} (hw:1,0)", 6, [16_000], 0),
    ("USB PnP Sound Device: Audio (hw:2,0)", 1, [44_100, 48_000], 0),
    ("USB PnP Sound Device: Audio (hw:3,0)", 1, [44_100], 0),
    ("UMC1820: USB Audio (hw:4,0)", 18, [96_000], 0),
    ("pulse", 32, [16_000, 48_000], 0),
    ("pulse 2", 2, [11_025], 0),
    ("pulse", 2, [48_000], 1),
]


class PortAudio:
    """As much of `sounddevice` as is used. Channel k of every card holds the number k."""

    PortAudioError = ValueError

    def query_devices(self):
        return [
            {"index": index, "name": name, "max_input_channels": width, "hostapi": interface}
            for index, (name, width, _, interface) in enumerate(CARDS)
        ]

    def check_input_settings(self, device, channels, dtype, samplerate):
        if channels > CARDS[device][1] or samplerate not in CARDS[device][2]:
            raise self.PortAudioError

    def RawInputStream(self, rate, block, device, channels, *_, callback):
        self.opened, self._callback = (device, channels, rate), callback
        return SimpleNamespace(start=self.hear, close=lambda: None, active=True)

    def hear(self, overflow=False):
        data = np.tile(np.arange(1, self.opened[1] + 1, dtype=np.float32), 5)
        self._callback(data, 5, None, SimpleNamespace(input_overflow=overflow))

    def _initialize(self): ...

    def _terminate(self): ...


@pytest.fixture
def portaudio(monkeypatch):
    monkeypatch.setitem(sys.modules, "sounddevice", stand_in := PortAudio())
    return stand_in


def node(device, **keys):
    return dalas.NodeSpec("a", device=device, **keys)


@pytest.mark.parametrize(
    ("spec", "opened", "microphones"),
    [
        (node(RESPEAKER, shape="respeaker-usb"), (1, 6, 16_000), [2, 3, 4, 5]),
        (node("respeaker  4", shape=PAIR), (1, 6, 16_000), [1, 2]),
        (node("hw:2,0"), (2, 1, 48_000), [1]),
        (node(CARDS[3][0]), (3, 1, 44_100), [1]),
        (node("UMC1820", shape=PAIR, channels=[18, 3]), (4, 18, 96_000), [18, 3]),
        (node("pulse", shape=PAIR), (5, 2, 16_000), [1, 2]),
        (node("pulse", channels=[1]), (5, 2, 16_000), [1]),
        (node("pulse", shape="respeaker-6"), (5, 8, 16_000), [1, 2, 3, 4, 5, 6]),
    ],
)
def test_the_card_rate_and_channels_are_chosen(portaudio, spec, opened, microphones):
    with closing(open_card(spec)) as card:
        (block,) = card.take(0)
    assert (portaudio.opened, card.rate_hz, card.channels) == (opened, opened[2], len(microphones))
    assert block.samples.T.tolist() == [microphones] * 5


@pytest.mark.parametrize(
    ("spec", "complaint"),
    [
        (node("Headphones"), f"no sound card is called 'Headphones'; found '{RESPEAKER}', 'USB"),
        (node("UMC18"), "no sound card is called"),
        (node("USB PnP"), f"fits 2 sound cards: '{CARDS[2][0]}', '{CARDS[3][0]}'"),
        (node("hw:2,0", shape=PAIR), "has 1 channel(s), and the node has 2 microphones"),
        (node("hw:2,0", shape="respeaker-usb"), "with its raw firmware records 4 or 6"),
        (node(RESPEAKER, channels=[6, 7]), "has no channel 7, only 6"),
        (node("UMC1820"), "pick at most 16 microphones"),
        (node("pulse 2"), "at none of 8000, 16000"),
    ],
)
def test_a_card_that_will_not_do_is_refused(portaudio, spec, complaint):
    with pytest.raises(InputError, match=r"^node 'a': ") as caught:
        check_card(spec)
    assert complaint in str(caught.value)


def test_lost_samples_are_flagged_and_the_oldest_go_first(portaudio):
    with closing(open_card(node("hw:2,0"))) as card:
        portaudio.hear(overflow=True)
        portaudio.hear()
        assert [block.overrun for block in card.take(0)] == [False, True, False]
        for _ in range(1000):
            portaudio.hear()
        assert [block.overrun for block in card.take(0)] == [True] + [False] * 255


def test_a_pause_of_the_node_is_no_stall_of_the_card(portaudio):
    with closing(open_card(node("hw:2,0"))) as card:
        assert card.take(0)
        assert card.take(100) == card.take(102) == []
        with pytest.raises(InputError, match="has given no sound for 3 s"):
            card.take(104)


def test_each_listed_line_names_its_own_card(portaudio):
    lines = CliRunner().invoke(devices).output.splitlines()
    assert lines[0] == f'device = "{RESPEAKER}"  # 6 channel(s) at 16 kHz'
    assert len(lines) == 6
    for number, line in enumerate(lines[:5], start=1):
        open_card(node(**tomllib.loads(line), channels=[1])).close()
        assert portaudio.opened[0] == number


def test_without_portaudio_the_error_says_what_to_install(tmp_path, monkeypatch):
    (tmp_path / "sounddevice.py").write_text("raise OSError('PortAudio library not found')")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "sounddevice", raising=False)
    with pytest.raises(InputError, match="apt install libportaudio2"):
        check_card(node("USB"))


@pytest.mark.parametrize("name", ["run", "track", "check"])
def test_a_round_on_sound_cards_points_to_live(tmp_path, name):
    (tmp_path / "net.toml").write_text("[[nodes]]\nid = 'a'\nspacing = 0.1\ndevice = 'USB'")
    done = command(name, "net.toml", cwd=tmp_path)
    assert done.returncode == 2
    assert "has the sound card 'USB' and no recording; listen with `dalas live`" in done.stderr


@pytest.fixture
def pulse(monkeypatch):
    with pulse_audio(sinks=2, channels=6) as server:
        for name, value in server.env.items():
            monkeypatch.setenv(name, value)
        yield server


def record(card, seconds):
    blocks, deadline_s = [], time.monotonic() + 30
    while sum(block.samples.shape[1] for block in blocks) < seconds * card.rate_hz:
        assert time.monotonic() < deadline_s
        time.sleep(0.02)
        blocks += card.take(time.monotonic())
    return blocks


@pytest.mark.soundcard
def test_two_cards_give_their_own_microphones(pulse):
    noise = np.random.default_rng(0).normal(0, 0.1, (12, 8000))
    played = np.pad(noise + np.roll(noise, 1, axis=1), ((0, 0), (4000, 4000)))
    specs = node("card-01", shape="respeaker-usb"), node("card-02", channels=[6, 1])
    began_s = time.monotonic()
    with closing(open_card(specs[0])) as first, closing(open_card(specs[1])) as second:
        pulse.play(played, 16_000).wait()
        enough_s = time.monotonic() - began_s
        for card, rows in ((first, [1, 2, 3, 4]), (second, [11, 6])):
            blocks = record(card, enough_s)
            ends_s = [began_s, *(block.end_s for block in blocks), time.monotonic()]
            assert ends_s == sorted(ends_s)
            heard = np.hstack([block.samples for block in blocks])
            assert (card.rate_hz, heard.dtype) == (16_000, np.float32)
            for ours, theirs in zip(heard, played[rows], strict=True):
                likeness = correlate(ours, theirs).max() / np.sum(theirs**2)
                assert likeness == pytest.approx(1, abs=0.1)


@pytest.mark.soundcard
def test_a_card_that_is_unplugged_is_missed_and_then_found_again(pulse):
    spec = node("card-02", shape=PAIR)
    with closing(open_card(spec)) as card:
        record(card, 0.1)
        pulse.stop()
        with pytest.raises(InputError, match="'card-02' is gone"):
            record(card, 60)
    with pytest.raises(InputError, match="no sound card is called 'card-02'; found none"):
        open_card(spec)
    pulse.start()
    with closing(open_card(spec)) as card:
        assert record(card, 0.1)[0].samples.shape[0] == 2


@pytest.mark.soundcard
def test_a_driver_that_freezes_does_not_freeze_the_node(pulse):
    spec = node("card-01", shape=PAIR)
    with closing(open_card(spec)) as card:
        record(card, 0.1)
        pulse.signal(signal.SIGSTOP)
        with pytest.raises(InputError, match="has given no sound"):
            record(card, 60)
    with pytest.raises(InputError, match="its driver does not answer"):
        open_card(spec)
    pulse.signal(signal.SIGCONT)
    for thread in threading.enumerate():
        if thread.name == "sound card":
            thread.join(30)
    with closing(open_card(spec)) as card:
        assert record(card, 0.1)


@pytest.mark.soundcard
def test_another_process_lists_the_cards(pulse):
    listed = json.loads(command("devices", "--json").stdout)
    assert [card["device"] for card in listed] == [*pulse.devices, "default"]
    assert all(16_000 in card["rates_hz"] for card in listed)
    pulse.stop()
    assert command("devices").stdout.startswith("No sound card can record")
