"""The paper's method at one node: its steps of Algorithm 1, and the masks of Algorithm 2."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from dalas_dsp.arrays import Floats
from dalas_node.context import Context, Output, handles, term_of
from dalas_node.em import Hidden, Mixture, band_bins, prp_angles
from dalas_node.incremental import Share
from dalas_node.masking import align_and_average, spectral_mask
from dalas_node.prps import analysis_stft, every_bin_histogram
from dalas_protocol.clock import RATE_HZ
from dalas_protocol.geometry import distances_m, tdoa_s
from dalas_protocol.messages.base import Done, ProtocolError
from dalas_protocol.messages.estimator import Stepped
from dalas_protocol.messages.paper import (
    LIKELIHOOD_SCALE,
    Begin,
    Converged,
    ExpectCells,
    Prepare,
    Psi,
    pack_psi,
    unpack_psi,
)
from dalas_protocol.messages.voices import (
    Audio,
    Extracted,
    Mask,
    Span,
)

_PEAK_CELLS = 2.3  # A peak of ψ is the 21 cells within this many of its top.


@dataclass
class EmState:
    mixture: Mixture
    histogram: Floats
    share: Share
    next_hop: int
    hidden: Hidden | None = None

    def e_step(self, psi: Floats, ring_size: int) -> tuple[Floats, float]:
        """This node's term of ψ, and the log-likelihood of its PRPs."""
        counts, log_likelihood, self.hidden = self.mixture.e_step(psi, self.histogram)
        return counts / np.float32(ring_size * self.histogram.sum() or 1), log_likelihood


@handles(Prepare)
def prepare(context: Context, _: Prepare) -> Iterator[Output]:
    settings, span = context.settings, context.local_span()
    histogram = context.recording.remember(
        ("histogram", settings, span), lambda: every_bin_histogram(context.signal, span, settings)
    )
    delays_s = tdoa_s(context.grid.points_m, context.mics_m, settings.sound_speed)
    mixture = Mixture(delays_s, settings)
    context.keep(
        EmState(mixture, histogram, Share(np.zeros(context.grid.size, np.float32)), context.place)
    )
    yield Done()


@handles(Begin)
def begin(context: Context, _: Begin) -> Iterator[Output]:
    return step(context, Psi(0, np.zeros(context.grid.size, np.float32), 0.0))


@handles(Psi, from_nodes=True)
def step(context: Context, message: Psi) -> Iterator[Output]:
    state, size, hop = context.kept(EmState), context.ring_size, message.hop
    last_hop = (context.settings.laps + 1) * size - 1
    if hop != state.next_hop or hop > last_hop or message.cells.shape != (context.grid.size,):
        raise ProtocolError(f"expected ψ of {context.grid.size} cells for hop {state.next_hop}")
    psi = unpack_psi(message)
    # In the start-up lap every node assumes a uniform ψ, and the ring only gathers their terms.
    assumed = psi if hop >= size else np.ones(len(psi), np.float32)
    term, log_likelihood = state.e_step(assumed, size)
    bits = 32 if hop == last_hop else context.settings.psi_bits
    updated = state.share.m_step(psi, term, lambda each: unpack_psi(pack_psi(each, hop, bits)))
    onward = pack_psi(updated, hop + 1, bits)
    state.next_hop += size
    last = hop == last_hop
    yield context.onward(Converged(np.maximum(onward.cells, 0)) if last else onward, last=last)
    yield Stepped(hop, log_likelihood)


@term_of(ExpectCells)
def expectation(context: Context, query: ExpectCells) -> Floats:
    if query.cells.shape != (context.grid.size,):
        raise ProtocolError(f"expected ψ of {context.grid.size} cells")
    term, log_likelihood = context.kept(EmState).e_step(unpack_psi(query), context.ring_size)
    return np.append(term, log_likelihood * LIKELIHOOD_SCALE)


@handles(Mask)
def mask_passage(context: Context, message: Mask) -> Iterator[Output]:
    position_m = np.array(message.position_m)
    pieces = [_masked_voice(context, position_m, span) for span in message.passage.spans]
    yield Extracted(Audio.of(np.concatenate(pieces)))


def _masked_voice(context: Context, position_m: Floats, span: Span) -> Floats:
    """Stage 2 of Algorithm 2. Whole samples of the travel time are taken out by reading later."""
    state, settings = context.kept(EmState), context.settings
    if state.hidden is None:
        raise ProtocolError("masks need the hidden variables of Algorithm 1")
    stft, band = analysis_stft(settings), band_bins(settings)
    travel_s = distances_m(position_m, context.mics_m) / settings.sound_speed
    whole = round(travel_s.mean() * RATE_HZ)
    start = span[0] - round(context.clock.offset_s * RATE_HZ) + whole
    length = span[1] - span[0]
    # Frames stay on the recording's own grid, so that blocks join exactly.
    first = (start - stft.size) // stft.hop
    spectra = stft.frames(context.signal, first, (start + length + stft.size) // stft.hop + 1)
    ranges_m = distances_m(context.grid.points_m, position_m[None])[:, 0]
    # By (11) a speaker is one cell. Where the count is given it is a peak, with the cells round it.
    reach_m = ranges_m.min() if settings.speakers == "auto" else _PEAK_CELLS * context.grid.cell_m
    angles = prp_angles(spectra[..., band])[0]
    posterior = state.mixture.posterior(state.hidden, angles, np.flatnonzero(ranges_m <= reach_m))
    mask = np.zeros(spectra.shape[1:], np.float32)
    mask[:, band] = spectral_mask(posterior, settings.mask_low, settings.mask_high)
    mean = align_and_average(spectra, stft.frequencies_hz(RATE_HZ), travel_s - whole / RATE_HZ)
    skipped = start - first * stft.hop
    return stft.synthesise(mean * mask, skipped + length)[skipped:]
