"""Turns whatever a method returns into an account that can be scored."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from dalas_coordinator.results import Result, Tracks
from dalas_dsp.arrays import Floats
from dalas_dsp.errors import InputError
from dalas_dsp.signals import ArraySignal, Signal
from dalas_protocol.clock import RATE_HZ
from dalas_sim.truth import Account, Noise, Talker, followed


def as_account(estimate: Any) -> Account:
    """From an Account, the result of `dalas.run` or `dalas.track`, or positions (speaker, 3)."""
    if isinstance(estimate, Account):
        return _tidied(estimate)
    if isinstance(estimate, Result | Tracks):
        return _of_round(estimate)
    where = (
        f"cannot score this {type(estimate).__name__}: give a result of dalas.run or dalas.track, "
        "an Account, or positions of shape (speaker, 3); each"
    )
    points = enumerate(_rows(estimate, "x y z", where).tolist(), start=1)
    return Account(tuple(Talker(f"s{number}", tuple(point)) for number, point in points))


def _tidied(account: Account) -> Account:
    """An account as a user may build it: with lists, and with arrays at 16 kHz for signals."""
    talkers: dict[str, Talker] = {}
    for talker in account.speakers:
        if talker.id in talkers:
            raise InputError(f"Account: the id {talker.id!r} is used twice")
        where = f"Talker {talker.id!r}"
        position = talker.position
        if position is not None:
            position = tuple(_rows([position], "x y z", f"{where}: position")[0].tolist())
        path = None if talker.path is None else _rows(talker.path, "t_s x y z", f"{where}: path")
        talkers[talker.id] = replace(
            talker,
            position=position,
            path=None if path is None or not len(path) else path[path[:, 0].argsort(kind="stable")],
            audio=_mono(talker.audio, f"{where}: audio"),
            microphone=_mono(talker.microphone, f"{where}: microphone"),
        )
    turns = account.turns and {
        label: _rows(own, "start_s end_s", f"Account: turns of {label!r}")
        for label, own in account.turns.items()
    }
    devices = {
        name: _rows(mics_m, "x y z", f"Account: each microphone of {name!r}")
        for name, mics_m in account.devices.items()
    }
    return replace(account, speakers=tuple(talkers.values()), turns=turns, devices=devices)


def _rows(values: Any, columns: str, where: str) -> Floats:
    names = columns.split()
    try:
        rows = np.asarray(values, float)
    except (TypeError, ValueError):
        rows = np.array(np.nan)
    if rows.size and (rows.shape[1:] != (len(names),) or not np.isfinite(rows).all()):
        raise InputError(f"{where} needs finite numbers in the form ({', '.join(names)})")
    return rows.reshape(-1, len(names))


def _mono(audio: Any, where: str) -> Signal | None:
    if audio is None:
        return None
    signal = audio if isinstance(audio, Signal) else ArraySignal(audio, RATE_HZ, where)
    if signal.channels != 1:
        raise InputError(f"{where}: has {signal.channels} channels, and needs one")
    return signal


def _of_round(outcome: Result | Tracks) -> Account:
    if isinstance(outcome, Result):
        talkers = [
            Talker(
                s.id,
                s.position,
                s.path if s.moves and len(s.path) else None,
                s.voice,
                None,
                s.node,
                s.uncertainty_m,
                s.azimuth_deg,
            )
            for s in outcome.speakers
        ]
        spoken = {speaker.id: speaker.turns_s for speaker in outcome.speakers}
    else:
        talkers = [followed(t.id, t.path, t.azimuth_deg) for t in outcome.tracks]
        spoken = {track.id: track.turns_s for track in outcome.tracks}
    turns = {name: np.reshape(own, (-1, 2)) for name, own in spoken.items()}
    kinds = "ring_bytes", "control_bytes", "audio_bytes", "resent_bytes"
    figures = {kind: getattr(outcome.traffic, kind) for kind in kinds}
    if raw_bytes := outcome.traffic.raw_audio_bytes:
        figures["sent_share"] = sum(flow.bytes for flow in outcome.traffic.flows) / raw_bytes
    figures["dropped_nodes"] = sum(node.status == "dropped" for node in outcome.nodes)
    noises = tuple(
        Noise(n.id, "noise", n.position, np.reshape(n.times_s, (-1, 2))) for n in outcome.noises
    )
    tracked = isinstance(outcome, Tracks)
    devices = {node.id: np.array(node.mics_m) for node in outcome.layout.nodes if node.mics_m}
    calibrated = outcome.calibrated is not None
    return Account(
        tuple(talkers), turns, tracked, outcome.span_s, figures, noises, devices, calibrated
    )
