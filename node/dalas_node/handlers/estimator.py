"""A node's steps in the estimator: the incremental EM on ψ(source, frame), and its statistics."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from dalas_dsp.arrays import Floats, narrowest
from dalas_node.context import Context, Output, handles, term_of
from dalas_node.differences import Differences
from dalas_node.incremental import Share
from dalas_node.listener import Listener, SectionListener
from dalas_node.traits import Voicings, describe
from dalas_protocol.messages.base import ProtocolError
from dalas_protocol.messages.estimator import (
    BLOCK_CURVE_STEP,
    EVIDENCE_STEP,
    FIRST_WEIGHT,
    POOLED_CURVE_STEP,
    Attend,
    Correlate,
    Curves,
    Describe,
    Expect,
    Fit,
    PsiCode,
    Stepped,
    Weights,
)


@dataclass
class _Ring:
    """A fit and its first ψ come over different links, so either may be first."""

    fit: Fit | None = None
    next_hop: int = 0
    waiting: Weights | None = None


@dataclass
class _Section:
    """What lasts from fit to fit."""

    share: Share
    inward: Differences = field(default_factory=Differences)
    outward: Differences = field(default_factory=Differences)


@handles(Attend)
def attend(context: Context, message: Attend) -> Iterator[Output]:
    listener = context.keep(SectionListener(context, message.section, bridges=True))
    context.keep(_Section(Share(listener.psi)))
    return iter(())


@handles(Fit)
def start_fit(context: Context, message: Fit) -> Iterator[Output]:
    listener, share = context.kept(SectionListener), context.kept(_Section).share
    share.added = listener.carried(share.added, message.sources, FIRST_WEIGHT / context.ring_size)
    listener.suppose(message.sources)
    ring = context.kept(_Ring, _Ring)
    ring.fit, ring.next_hop = message, context.place
    if message.psi is not None:
        ring.waiting = Weights(message.number, 0, message.psi, None)
    return _pass_on_when_ready(context, ring)


@handles(Weights, from_nodes=True)
def take_weights(context: Context, message: Weights) -> Iterator[Output]:
    ring = context.kept(_Ring, _Ring)
    ring.waiting = message
    return _pass_on_when_ready(context, ring)


def _pass_on_when_ready(context: Context, ring: _Ring) -> Iterator[Output]:
    if ring.fit is None or ring.waiting is None or ring.waiting.fit != ring.fit.number:
        return
    message, ring.waiting = ring.waiting, None
    listener, section = context.kept(SectionListener), context.kept(_Section)
    shapes = {x.shape for x in (message.psi, message.evidence) if x is not None}
    if message.hop != ring.next_hop or shapes != {listener.psi.shape}:
        raise ProtocolError(f"expected ψ of shape {listener.psi.shape} for hop {ring.next_hop}")
    ring.next_hop += context.ring_size
    ids, lap = [source.id for source in listener.sources], message.hop // context.ring_size
    if message.hop:
        message = section.inward.decoded(ids, message)
    result = _stepped(context, message, weighed=lap == ring.fit.laps)
    if ring.fit.traced:
        yield Stepped(message.hop, _log_likelihood(listener))
    last = result.hop == (ring.fit.laps + 1) * context.ring_size
    yield context.onward(result if last else section.outward.encoded(ids, result), last=last)


def _stepped(context: Context, message: Weights, *, weighed: bool) -> Weights:
    """One hop of Algorithm 1: the partial E-step, and then this node's term of ψ is replaced."""
    listener, share = context.kept(SectionListener), context.kept(_Section).share
    code = PsiCode(context.settings.psi_bits, context.ring_size)
    psi, evidence = code.unpacked(message.psi), None
    term = listener.term(psi, context.ring_size)
    onward = share.m_step(psi, term, lambda each: code.unpacked(code.packed(each)))
    if weighed:
        own = np.rint(listener.evidence() / EVIDENCE_STEP).astype(np.int64)
        evidence = narrowest(own if message.evidence is None else own + message.evidence)
    return Weights(message.fit, message.hop + 1, code.packed(onward), evidence)


@term_of(Expect)
def expectation(context: Context, query: Expect) -> Floats:
    listener = context.kept(SectionListener)
    if query.psi.shape != listener.psi.shape:
        raise ProtocolError(f"expected ψ of shape {listener.psi.shape}")
    code = PsiCode.for_a_tree(context.settings.psi_bits)
    psi = code.unpacked(query.psi)
    rise = listener.term(psi, context.ring_size) * context.ring_size - psi
    parts: list[Floats] = [rise / code.rise_steps(psi)]
    if query.weighed:
        parts.append(listener.evidence() / EVIDENCE_STEP)
    if query.traced:
        parts.append(np.array(_log_likelihood(listener)))
    return np.concatenate(parts, axis=None)


def _log_likelihood(listener: Listener) -> float:
    return sum(mixture.log_likelihood for mixture in listener.mixtures)


@handles(Correlate)
def correlate(context: Context, message: Correlate) -> Iterator[Output]:
    listener = context.kept(SectionListener)
    if message.ids is None:
        curves, step = listener.residual_curves(), BLOCK_CURVE_STEP
    else:
        curves, step = listener.own_curves(message.ids), POOLED_CURVE_STEP
    yield Curves([narrowest(np.rint(each / step).astype(np.int64)) for each in curves])


@term_of(Describe)
def description(context: Context, _: Describe) -> Floats:
    voicings = context.kept(Voicings, lambda: Voicings(context.signal, context.ring_size))
    return describe(voicings, context.kept(SectionListener)).flat()
