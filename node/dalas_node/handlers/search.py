"""A node's part in counting and locating speakers."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from dalas_dsp.arrays import Floats
from dalas_node.context import Context, Output, handles, term_of
from dalas_node.delays import agreement, heard_peak, normal_equations
from dalas_node.listener import Listener, listener_of
from dalas_protocol.geometry import Point
from dalas_protocol.messages.base import Done
from dalas_protocol.messages.search import (
    Agreement,
    Bustle,
    Compare,
    Fit,
    Peel,
    Rewire,
    Score,
    Zoom,
)
from dalas_protocol.search import OVERLAP_SCALE, OWN_NEARNESS, box_m, nearness

_LINEAR_UP_TO = 2.0
_BLUR_PER_STEP = 1 / 6


@term_of(Bustle)
def bustle(context: Context, query: Bustle) -> Floats:
    term = np.zeros(query.length)
    for rows, _, weights in listener_of(context).scan(query.first + np.arange(query.length)):
        term[rows] = np.sqrt(weights.sum(axis=1))
    return term


@term_of(Peel)
def peel(context: Context, query: Peel) -> Floats:
    listener = listener_of(context)
    spectra = listener.residuals(query.excerpts, _array(query.known_m), query.owners)
    maps = np.array([listener.cell_evidence(spectrum) for spectrum in spectra])
    return _tempered(maps) * listener.cell_nearness ** (OWN_NEARNESS if query.owners else 1)


@term_of(Zoom)
def zoom(context: Context, query: Zoom) -> Floats:
    listener, centres_m = listener_of(context), _array(query.centres_m)
    pair, blur_m = listener.pair, np.array([query.step_m * _BLUR_PER_STEP])
    spectra = listener.residuals(query.excerpts, _array(query.known_m), query.owners)
    curves = [_tempered(pair.curves(spectrum, blur_m)[0]) for spectrum in spectra]
    paths_m = pair.paths_m(box_m(centres_m, query.step_m, context.grid.room))
    terms = [np.interp(p, pair.axis_m, curves[i]) for p, i in zip(paths_m, query.uses, strict=True)]
    return np.asarray(np.array(terms) * nearness(centres_m, pair.mics_m)[:, None])


@term_of(Score)
def score(context: Context, query: Score) -> Floats:
    listener, points_m = listener_of(context), _array(query.known_m + query.new_m)
    pair, new = listener.pair, slice(len(query.known_m), None)
    paths_m = pair.paths_m(points_m)
    owners = range(len(query.excerpts))
    for index, spectrum in enumerate(listener.residuals(query.excerpts, points_m, owners)):
        if peak := heard_peak(pair, spectrum, points_m[index]):
            paths_m[index] = peak.path_m
    scores = np.zeros((len(query.new_m), query.length), np.float32)
    totals = np.zeros(len(listener.onsets.frequencies_hz), np.float32)
    for rows, phasors, weights in listener.scan(query.first + np.arange(query.length)):
        scores[:, rows] = pair.path_scores(phasors, weights, paths_m[new])
        totals += weights.sum(axis=0)
    near = nearness(points_m, pair.mics_m)
    overlaps = pair.overlaps(totals, paths_m)[new] * near * OVERLAP_SCALE * (not listener.muted)
    return np.asarray(np.hstack([scores, overlaps]) * near[new, None])


@term_of(Fit)
def fit(context: Context, query: Fit) -> Floats:
    listener, positions_m = listener_of(context), _array(query.positions_m)
    spectra = listener.residuals(query.excerpts, positions_m, range(len(positions_m)))
    both = zip(spectra, positions_m, strict=True)
    return np.array([normal_equations(listener.pair, *each, query.laxity) for each in both])


@handles(Compare)
def compare(context: Context, message: Compare) -> Iterator[Output]:
    listener = listener_of(context)
    both = zip(listener.spectra(message.excerpts), _array(message.positions_m), strict=True)
    parts = zip(*(agreement(listener.pair, *each, message.laxity) for each in both), strict=True)
    yield Agreement(*(np.array(part, np.float32) for part in parts))


@handles(Rewire)
def rewire(context: Context, message: Rewire) -> Iterator[Output]:
    if message.swap or message.reverse:
        wiring = np.diag([1, -1 if message.reverse else 1])
        context.signal = context.signal.mixed(wiring[::-1] if message.swap else wiring)
    context.keep(Listener(context, muted=message.mute))
    yield Done()


def _tempered(evidence: Floats) -> Floats:
    """Grows only slowly when large, so that many nodes agreeing outweigh one that is sure."""
    return np.asarray(_LINEAR_UP_TO * np.arcsinh(evidence / _LINEAR_UP_TO))


def _array(points_m: list[Point]) -> Floats:
    return np.reshape(points_m, (-1, 3))
