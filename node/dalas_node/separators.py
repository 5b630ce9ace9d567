"""Separators: one voice from channels that are lined up on it, guided by the estimator."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from dalas_dsp.arrays import Complexes, Floats
from dalas_dsp.errors import RunError
from dalas_node.separation.separator import separate
from dalas_node.separation.spectra import FREQUENCIES_HZ
from dalas_node.separation.talkers import Talkers
from dalas_protocol.plugins import Plugins
from dalas_protocol.settings import Settings


@dataclass(frozen=True)
class Excerpt:
    """A passage's spectra, each (bin, frame). A frame that a channel did not record is 0.

    The first `own` channels are the node's, and are lined up exactly. The wanted source is the
    first of the `talkers`.
    """

    channels: Sequence[Complexes]
    own: int
    talkers: Talkers

    @property
    def frequencies_hz(self) -> Floats:
        """(bin,)."""
        return FREQUENCIES_HZ

    @property
    def masks(self) -> Floats:
        """(source, bin, frame): each one's share of the sound, by the hidden variables and ψ."""
        return self.talkers.masks[self.talkers.mask_rows].swapaxes(0, 1)


@dataclass(frozen=True)
class Separator:
    """`voice` gives the wanted source's spectrum (bin, frame).

    Unless its author says that it `separates`, that counts as a microphone's signal, which leaves
    only a node that shares audio.
    """

    voice: Callable[[Excerpt, Settings], Complexes]
    separates: bool = False


def _guided(excerpt: Excerpt, settings: Settings) -> Complexes:
    channels, own, talkers = excerpt.channels, excerpt.own, excerpt.talkers
    return separate(channels, own, talkers, post_filter=settings.post_filter)


SEPARATORS = Plugins(
    "separator", "dalas.separators", {"guided": Separator(_guided, separates=True)}
)


def separator_of(settings: Settings) -> Separator:
    if not isinstance(separator := SEPARATORS[settings.separator], Separator):
        raise RunError(f"the separator {settings.separator!r} must be a dalas.plugins.Separator")
    return separator


def separated(excerpt: Excerpt, settings: Settings) -> Complexes:
    """By the separator that the settings name."""
    shape, voice = excerpt.channels[0].shape, separator_of(settings).voice(excerpt, settings)
    if np.shape(voice) != shape or not np.isfinite(voice).all():
        raise RunError(
            f"the separator {settings.separator!r} must give finite values of shape (bin, frame) "
            f"= {shape}, and gave {np.shape(voice)}"
        )
    return np.asarray(voice, np.complex64)
