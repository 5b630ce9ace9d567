"""Baselines that separate. Each is told where everybody is, and has perfect clocks."""

from __future__ import annotations

import threading
from collections.abc import Iterable
from dataclasses import replace

import numpy as np
from scipy.optimize import linear_sum_assignment

from dalas_dsp.arrays import Complexes, Floats
from dalas_dsp.errors import InputError
from dalas_dsp.signals import ArraySignal, Signal
from dalas_dsp.stft import Stft
from dalas_protocol.clock import RATE_HZ
from dalas_protocol.geometry import distances_m
from dalas_protocol.settings import resolve_settings
from dalas_sim.baselines import gss
from dalas_sim.scene import Scene
from dalas_sim.truth import Account

_MASK_STFT = Stft(1024, 256)
_BSS_STFT = Stft(2048, 512)  # A demixing matrix needs frames that hold most of a response.
_ITERATIONS = 50
_MOST_MICS = 24  # For the baselines that take many. Their work grows with the square.
_global_generator = threading.Lock()


def nearest_microphone(scene: Scene) -> Account:
    """Each speaker's nearest microphone, unprocessed."""
    return _account(scene, (talker.microphone for talker in scene.truth.speakers))


def oracle_mask(scene: Scene) -> Account:
    """The nearest microphone under the Wiener mask that the speaker's true image gives."""
    voices = []
    for speaker, mic in enumerate(_ranges_m(scene).argmin(-1)):
        mixture, own = _spectra(scene, speaker, mic, _MASK_STFT)
        wanted, rest = np.abs(own) ** 2, np.abs(mixture - own) ** 2
        voices.append(_signal(scene, mixture * wanted / (wanted + rest + 1e-20), _MASK_STFT))
    return _account(scene, voices)


def oracle_wiener(scene: Scene) -> Account:
    """The multichannel Wiener filter w = Φₓₓ⁻¹ φₓₛ, for each speaker's true dry speech s.

    No filter of this length that stays the same over the scene has a smaller squared error.
    """
    mixture = _stacked(scene, _nearest_mics(scene), _BSS_STFT)
    covariance = gss.regular(gss.covariances(mixture))
    speed, voices = resolve_settings([scene.network.settings]).sound_speed, []
    for talker, range_m in zip(scene.truth.speakers, _ranges_m(scene).min(-1), strict=True):
        assert talker.audio is not None
        travel = round(range_m / speed * RATE_HZ)
        dry = _BSS_STFT.analyse(talker.audio.read(-travel, talker.audio.length - travel))
        weights = np.linalg.solve(covariance, mixture @ dry.conj().transpose(2, 1, 0))
        voices.append(_signal(scene, (weights.conj().mT @ mixture)[:, 0].T, _BSS_STFT))
    return _account(scene, voices)


def guided_separation(scene: Scene) -> Account:
    """Guided source separation (GSS), told who speaks when."""
    mics, turns_s = _nearest_mics(scene), scene.truth.turns or {}
    if len(mics) < 2:
        raise InputError("gss needs at least two microphones")
    mixture = _stacked(scene, mics, gss.STFT)
    frames_per_s = RATE_HZ / gss.STFT.hop
    turns = [np.rint(turns_s[t.id] * frames_per_s).astype(int) for t in scene.truth.speakers]
    voices = gss.separate(mixture, turns, _ranges_m(scene)[:, mics].argmin(-1).tolist())
    return _account(scene, (_signal(scene, voice.T, gss.STFT) for voice in voices))


def auxiva(scene: Scene) -> Account:
    """pyroomacoustics' AuxIVA on one near microphone per speaker."""
    return _blind(scene, "auxiva")


def ilrma(scene: Scene) -> Account:
    """pyroomacoustics' ILRMA on one near microphone per speaker."""
    with _global_generator:  # It starts from numpy's global generator: seed that, then restore it.
        state = np.random.get_state()  # noqa: NPY002
        np.random.seed(scene.options.seed % 2**32)  # noqa: NPY002
        try:
            return _blind(scene, "ilrma")
        finally:
            np.random.set_state(state)  # noqa: NPY002


def _blind(scene: Scene, algorithm: str) -> Account:
    from pyroomacoustics import bss  # Slow to load, and needed only in a sweep's workers.

    separate = getattr(bss, algorithm)
    count, mic_count = (ranges_m := _ranges_m(scene)).shape
    if count < 2:
        return nearest_microphone(scene)
    if count > mic_count:
        raise InputError(f"{count} speakers need as many microphones, and there are {mic_count}")
    _, mics = linear_sum_assignment(ranges_m)
    pairs = [_spectra(scene, speaker, mic, _BSS_STFT) for speaker, mic in enumerate(mics)]
    mixtures, images = np.stack(pairs, axis=1).astype(complex)
    outputs = separate(mixtures.transpose(1, 2, 0), n_iter=_ITERATIONS).transpose(2, 0, 1)
    # Outputs have no order and no scale: give each speaker the one that explains most of them.
    powers = np.sum(np.abs(outputs) ** 2, axis=1) + 1e-20
    explained = np.abs(np.einsum("stk,otk->sok", images, outputs.conj())) ** 2 / powers
    shares = explained.sum(-1) / np.sum(np.abs(images) ** 2, axis=(1, 2))[:, None]
    _, order = linear_sum_assignment(shares, maximize=True)
    scales = np.sum(mixtures * outputs[order].conj(), axis=1) / powers[order]
    voices = outputs[order] * scales[:, None]
    return _account(scene, (_signal(scene, voice, _BSS_STFT) for voice in voices))


def _ranges_m(scene: Scene) -> Floats:
    """(speaker, mic), with the microphones of all nodes in one row."""
    return distances_m(scene.truth.positions_m, np.vstack(scene.devices_m))


def _owners(scene: Scene) -> list[tuple[int, int]]:
    """Each microphone's node and channel."""
    return [(node, mic) for node, own in enumerate(scene.devices_m) for mic in range(len(own))]


def _nearest_mics(scene: Scene) -> list[int]:
    """Up to _MOST_MICS: everyone's nearest, then everyone's next nearest, and so on."""
    ranks = _ranges_m(scene).argsort(-1, kind="stable").argsort(-1)
    return sorted(ranks.min(0, initial=ranks.shape[1]).argsort(kind="stable")[:_MOST_MICS].tolist())


def _stacked(scene: Scene, mics: list[int], stft: Stft) -> Complexes:
    """(bin, mic, frame) of these microphones."""
    owners = [_owners(scene)[mic] for mic in mics]
    heard = {node: scene.synchronous[node].read() for node in {node for node, _ in owners}}
    spectra = stft.analyse(np.array([heard[node][channel] for node, channel in owners]))
    return np.ascontiguousarray(spectra.transpose(2, 0, 1))


def _spectra(scene: Scene, speaker: int, mic: int, stft: Stft) -> Complexes:
    """(2, frame, bin): all that a microphone hears, and one speaker's part in it."""
    node, channel = _owners(scene)[mic]
    signals = scene.synchronous[node], scene.image(speaker, node)
    return stft.analyse(np.array([signal.read()[channel] for signal in signals]))


def _signal(scene: Scene, spectra: Complexes, stft: Stft) -> Signal:
    return ArraySignal(stft.synthesise(spectra, scene.synchronous[0].length), RATE_HZ)


def _account(scene: Scene, voices: Iterable[Signal | None]) -> Account:
    pairs = zip(scene.truth.speakers, voices, strict=True)
    return Account(tuple(replace(talker, audio=voice) for talker, voice in pairs))
