"""A separator in two lines: dalas run ... --set separator=masked-sum"""

import numpy as np

from dalas.plugins import Separator


def voice(excerpt, settings):
    """Delay-and-sum over the node's own microphones, times the wanted source's mask."""
    beam = np.mean(excerpt.channels[: excerpt.own], axis=0)  # (bin, frame)
    return beam * excerpt.masks[0]


masked_sum = Separator(voice, separates=True)
