import struct
import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
import soundfile

from dalas_dsp.audio_files import FileSignal
from dalas_dsp.errors import InputError
from tests.support.media import encode

RATE = 48_000
TIMES_S = np.arange(3 * RATE) / RATE
SWEEPS = (0.3 * np.sin(2 * np.pi * np.outer([200, 330], TIMES_S + TIMES_S**2))).astype(np.float32)
LIST = b"LIST" + struct.pack("<I", 12) + b"INFOISFT\0\0\0\0"


def opened(path, picked=None):
    notes = []
    return FileSignal(path, picked, tell=notes.append), " ".join(notes)


def error_db(heard, sent):
    return 10 * np.log10(np.sum((heard - sent) ** 2) / np.sum(sent**2))


@pytest.mark.parametrize(
    ("name", "codec", "options"),
    [
        ("phone.m4a", "aac", {}),
        ("lossless.m4a", "alac", {}),
        ("film: ü.mp4", "aac", {"video": True}),
        ("camera.mov", "pcm_s16le", {"video": True}),
        ("browser.webm", "libopus", {"piped": True}),
        ("voice.opus", "libopus", {}),
        ("tagged.mp3", "libmp3lame", {}),
        ("piped.mp3", "libmp3lame", {"piped": True}),
        ("piped.aac", "aac", {"piped": True}),
        ("piped.flac", "flac", {"piped": True}),
        ("piped.wav", "pcm_s24le", {"piped": True}),
        ("piped.w64", "pcm_s16le", {"piped": True}),
        ("piped.aiff", "pcm_s16be", {"piped": True}),
        ("piped.caf", "pcm_s16le", {"piped": True}),
        ("piped.au", "pcm_s16be", {"piped": True}),
    ],
)
def test_ordinary_files_are_read_whole_and_seeks_are_exact(tmp_path, name, codec, options):
    signal, notes = opened(encode(tmp_path / name, SWEEPS, codec, **options), [1, 0])
    delay = {"piped.mp3": 1105, "piped.aac": 1024}.get(name, 0)  # No header says to skip these.
    assert 0 <= signal.length - delay - len(TIMES_S) < 1152
    assert error_db(signal.read(delay, delay + len(TIMES_S)), SWEEPS[::-1]) < -20
    assert "damaged" not in notes
    whole = signal.read()
    for start in np.random.default_rng(0).integers(0, signal.length, 20):
        np.testing.assert_array_equal(
            signal.stored(start, min(start + 999, signal.length)), whole[:, start : start + 999]
        )


@pytest.mark.parametrize(
    ("subtype", "rate_hz", "channels"),
    [
        ("VORBIS", 44_100, 2),
        *(("VORBIS", 16_000, n) for n in (3, 6, 7, 8, 10)),
        ("OPUS", 16_000, 6),
    ],
)
def test_ogg_keeps_its_rate_its_channel_order_and_its_end(tmp_path, subtype, rate_hz, channels):
    tones = 0.2 * np.sin(np.outer(np.arange(2 * rate_hz), 0.02 * np.arange(1, channels + 1)))
    soundfile.write(path := tmp_path / "a.ogg", tones, rate_hz, subtype)
    signal, notes = opened(path)
    assert (signal.rate_hz, signal.length, notes) == (rate_hz, len(tones), "")
    start = len(tones) - rate_hz // 4
    assert error_db(signal.read(start), soundfile.read(path)[0].T[:, start:]) < -30


@pytest.mark.parametrize("tail", [b"", LIST])
@pytest.mark.parametrize("declared", [0, 4000, 4001, 0x7FFFFFFF, 0xFFFFFFFF])
@pytest.mark.parametrize(
    ("container", "subtype"), [("WAV", "PCM_16"), ("WAVEX", "FLOAT"), ("RF64", "PCM_24")]
)
def test_a_wrong_size_loses_nothing(tmp_path, container, subtype, declared, tail):
    soundfile.write(path := tmp_path / "a.wav", SWEEPS.T, RATE, subtype, format=container)
    expected, content = soundfile.read(path, dtype="float32")[0].T, bytearray(path.read_bytes())
    if container == "RF64":
        struct.pack_into("<QQQ", content, 20, declared, declared, 0)
    else:
        struct.pack_into("<I", content, 4, declared)
        struct.pack_into("<I", content, content.index(b"data") + 4, declared)
    path.write_bytes(content + tail)
    signal, notes = opened(path)
    np.testing.assert_array_equal(signal.read(), expected)
    np.testing.assert_array_equal(signal.read(70_001, 70_100), expected[:, 70_001:70_100])
    assert "a.wav has a wrong size in its header" in notes


@pytest.mark.parametrize(
    "tail", [LIST, LIST[:-5], b"abcd\3\0\0\0xyz", b"TAG" + b"x" * 125, bytes(999), b"\n"]
)
def test_what_follows_a_right_size_is_not_sound(tmp_path, tail):
    soundfile.write(path := tmp_path / "a.wav", SWEEPS.T, RATE)
    path.write_bytes(path.read_bytes() + tail)
    signal, notes = opened(path)
    assert (signal.length, notes) == (len(TIMES_S), "")


@pytest.mark.skipif(sys.platform == "win32", reason="needs sparse files")
def test_a_size_that_wrapped_at_4_gib(tmp_path):
    soundfile.write(path := tmp_path / "a.wav", SWEEPS.T, RATE)
    content = path.read_bytes()
    with path.open("r+b") as file:
        file.seek(44 + 2**32)
        file.write(content[44:] + LIST)
    signal, _ = opened(path)
    assert signal.length == 2**30 + len(TIMES_S)
    np.testing.assert_allclose(signal.read(2**30), SWEEPS, atol=1e-4)


@pytest.mark.parametrize("name", ["a.flac", "a.wav", "a.aiff", "a.mp3", "a.webm"])
def test_a_file_that_was_cut_off_gives_what_it_holds(tmp_path, name):
    if name == "a.webm":
        encode(tmp_path / name, SWEEPS, "libopus")
    else:
        soundfile.write(tmp_path / name, SWEEPS.T, RATE)
    content = (tmp_path / name).read_bytes()
    (tmp_path / name).write_bytes(content[: len(content) * 2 // 3])
    signal, _ = opened(tmp_path / name)
    assert 1.6 < signal.duration_s < 2.4
    assert error_db(signal.read(0, RATE), SWEEPS[:, :RATE]) < -20


@pytest.mark.parametrize(("name", "place"), [("a.flac", 22), ("a.au", 8)])
def test_stale_lengths_in_other_headers(tmp_path, name, place):
    soundfile.write(path := tmp_path / name, SWEEPS.T, RATE)
    content = bytearray(path.read_bytes())
    struct.pack_into(">I", content, place, 40_000)
    path.write_bytes(content)
    np.testing.assert_allclose(opened(path)[0].read(), SWEEPS, atol=1e-4)


def test_damage_is_named_and_time_stays_right(tmp_path):
    content = bytearray(encode(path := tmp_path / "a.m4a", SWEEPS, "aac").read_bytes())
    content[len(content) // 3 : len(content) // 3 + 2000] = b"\xff" * 2000
    path.write_bytes(content)
    signal, notes = opened(path)
    assert "a.m4a is damaged or has gaps" in notes
    assert error_db(signal.read(2 * RATE, 3 * RATE), SWEEPS[:, 2 * RATE :]) < -20


def test_packets_that_a_browser_lost_become_silence(tmp_path):
    signal, notes = opened(encode(tmp_path / "a.webm", SWEEPS, "libopus", lost=range(50, 75)))
    assert "from 1.0 s on; silence stands for 0.50 s" in notes
    assert signal.duration_s == pytest.approx(3, abs=0.002)
    assert not signal.read(RATE, RATE + 20_000).any()


def test_a_stream_that_changes_its_rate_keeps_its_duration(tmp_path):
    pieces = [encode(tmp_path / f"{hz}.aac", SWEEPS, "aac", hz) for hz in (48_000, 24_000)]
    (path := tmp_path / "a.aac").write_bytes(b"".join(map(type(path).read_bytes, pieces)))
    assert opened(path)[0].duration_s == pytest.approx(9, abs=0.15)


def test_tags_need_not_be_utf8(tmp_path):
    path = encode(tmp_path / "a.mka", SWEEPS, "flac")
    path.write_bytes(path.read_bytes().replace(b"Lavf", b"caf\xe9"))
    assert opened(path)[0].duration_s == 3


def test_audio_that_is_not_used_is_named(tmp_path, caplog):
    signal = FileSignal(encode(tmp_path / "a.mp4", SWEEPS, "aac", streams=2))
    assert error_db(signal.read(0, len(TIMES_S)), SWEEPS) < -20
    assert "a.mp4 has 2 audio streams, and only number 1 is used" in caplog.text
    soundfile.write(path := tmp_path / "a.wav", SWEEPS.T, RATE)
    path.write_bytes(path.read_bytes() * 2)
    assert "several recordings end to end" in opened(path)[1]


def test_files_without_audio_of_their_own_are_refused(tmp_path):
    encode(tmp_path / "film.mp4", SWEEPS, "aac", streams=0, video=True)
    whole = encode(tmp_path / "a.m4a", SWEEPS, "aac").read_bytes()
    (tmp_path / "crashed.m4a").write_bytes(whole[: len(whole) // 2])
    (tmp_path / "list.wav").write_text("ffconcat version 1.0\nfile a.m4a\n")
    (tmp_path / "nothing.m4a").touch()
    for name in ("film.mp4", "crashed.m4a", "list.wav", "nothing.m4a"):
        with pytest.raises(InputError, match=f"{name}: cannot be read as audio"):
            FileSignal(tmp_path / name)
    with pytest.raises(InputError, match="index is missing"):
        FileSignal(tmp_path / "crashed.m4a")


@pytest.mark.parametrize("container", ["MAT5", "HTK", "PAF", "NIST", "W64", "CAF", "AIFF", "SVX"])
def test_rarer_containers(tmp_path, container):
    soundfile.write(path := tmp_path / "a", SWEEPS[0], 16_000, "PCM_16", format=container)
    signal, notes = opened(path)
    np.testing.assert_allclose(signal.read(), SWEEPS[:1], atol=1e-4)
    assert not notes


def test_decoding_takes_little_memory_and_a_check_decodes_little(tmp_path):
    path = encode(tmp_path / "a.mka", np.tile(SWEEPS, 10), "flac")
    tracemalloc.start()
    duration_s = FileSignal(path).duration_s
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (duration_s, peak_bytes < 4e6) == (30, True)
    assert 1 <= FileSignal(path, head_s=1).duration_s < 2


@pytest.mark.parametrize("name", ["a.wav", "a.flac"])
def test_plain_files_do_not_wait_for_ffmpeg_to_load(tmp_path, name):
    soundfile.write(path := tmp_path / name, SWEEPS.T, RATE)
    script = "import sys, dalas_dsp.audio_files as a; a.FileSignal(sys.argv[1]).read(); "
    subprocess.run(
        [sys.executable, "-c", script + "assert 'av' not in sys.modules", path], check=True
    )
