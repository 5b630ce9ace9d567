import struct

import numpy as np
import pytest
import soundfile
import soxr

from dalas_dsp.audio_files import FileSignal, open_audio
from dalas_dsp.errors import InputError
from dalas_dsp.signals import ArraySignal, spans
from dalas_dsp.stft import Stft

NOISE = 0.1 * np.random.default_rng(0).standard_normal((2, 30_001)).astype(np.float32)


@pytest.mark.parametrize("stft", [Stft(512, 128), Stft(1024, 256, "rectangular"), Stft(64, 32)])
def test_the_stft_inverts_and_reads_in_blocks(stft):
    spectra = stft.analyse(NOISE)
    np.testing.assert_allclose(stft.synthesise(spectra, 30_001), NOISE, atol=1e-6)
    np.testing.assert_array_equal(stft.frames(ArraySignal(NOISE, 16_000), 5, 9), spectra[:, 5:9])


@pytest.mark.parametrize("rate_hz", [8000, 11_025, 44_100, 48_000])
def test_resampled_blocks_join_without_a_seam(rate_hz):
    signal = ArraySignal(NOISE, rate_hz).at_rate(16_000)
    joined = np.hstack([signal.read(*span) for span in spans(0, signal.length, 3001)])
    whole = soxr.resample(NOISE.T, rate_hz, 16_000).T
    np.testing.assert_allclose(joined[:, 8 : whole.shape[1]], whole[:, 8:], atol=1e-5)


@pytest.mark.parametrize(
    ("name", "subtype"),
    [("a.wav", "PCM_24"), ("a.flac", "PCM_16"), ("a.rf64", "FLOAT"), ("ä 厨.aiff", "PCM_32")],
)
def test_files_give_the_channels_asked_for(tmp_path, name, subtype):
    soundfile.write(tmp_path / name, NOISE.T, 48_000, subtype)
    block = FileSignal(tmp_path / name, [1, 0]).read(29_000, 31_000)
    np.testing.assert_allclose(block[:, :1001], NOISE[::-1, 29_000:], atol=4e-5)
    assert not block[:, 1001:].any()


@pytest.mark.parametrize(
    ("name", "subtype"), [("a.ogg", None), ("a.mp3", None), ("a.wav", "GSM610")]
)
def test_lossy_files_read_the_same_in_blocks(tmp_path, name, subtype):
    soundfile.write(tmp_path / name, np.tile(NOISE[0], 4), 16_000, subtype)
    signal = FileSignal(tmp_path / name)
    joined = np.hstack([signal.read(*span) for span in spans(0, signal.length, 25_001)])
    np.testing.assert_allclose(joined, signal.read(), atol=1e-4)


def test_mono_files_of_unequal_length_are_stacked(tmp_path):
    soundfile.write(tmp_path / "l.wav", NOISE[0], 16_000, "FLOAT")
    soundfile.write(tmp_path / "r.wav", NOISE[1, :100], 16_000, "FLOAT")
    samples = open_audio([tmp_path / "l.wav", tmp_path / "r.wav"]).read()
    np.testing.assert_array_equal(samples, [NOISE[0], np.pad(NOISE[1, :100], (0, 29_901))])


def test_unusable_audio_is_named(tmp_path):
    soundfile.write(tmp_path / "empty.wav", np.zeros((0, 2)), 16_000)
    soundfile.write(tmp_path / "long.wav", np.zeros(50_000), 1)
    (tmp_path / "text.wav").write_text("hello")
    for name, complaint in {
        "empty.wav": "holds no samples",
        "long.wav": "13.89 hours; the limit is 12",
        "text.wav": "cannot be read as audio",
        "absent.wav": "no such audio file",
    }.items():
        with pytest.raises(InputError, match=f"{name}: .*{complaint}"):
            FileSignal(tmp_path / name)
    with pytest.raises(InputError, match=r"shape \(channel, sample\)"):
        ArraySignal(NOISE.T, 16_000)


@pytest.mark.parametrize(
    ("peak", "mask", "readable"), [(2e6, -1, True), (2e3, -1, False), (2e6, 0xFFFFFF, False)]
)
def test_24_bits_in_four_bytes_are_read_rightly_or_refused(tmp_path, peak, mask, readable):
    wave = (np.sin(np.arange(40_000) / 100) * peak).astype("<i4")
    data = (wave & mask).tobytes()
    form = struct.pack("<4sIHHIIHH", b"fmt ", 16, 1, 2, 48_000, 8 * 48_000, 8, 24)
    head = b"RIFF" + struct.pack("<I", 36 + len(data)) + b"WAVE" + form
    (path := tmp_path / "a.wav").write_bytes(head + b"data" + struct.pack("<I", len(data)) + data)
    if readable:
        assert np.corrcoef(FileSignal(path).read().T.ravel(), wave)[0, 1] > 0.9999
    else:
        with pytest.raises(InputError, match="24-bit samples in 4 bytes"):
            FileSignal(path)
