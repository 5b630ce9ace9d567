"""A node's part in aligning clocks."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from dalas_node.context import Context, Output, handles
from dalas_node.listener import onsets_of
from dalas_protocol.messages.clocks import Envelope, Listen

_ENVELOPE_LEVELS = 31


@handles(Listen)
def send_envelope(context: Context, _: Listen) -> Iterator[Output]:
    levels = _ENVELOPE_LEVELS * np.sqrt(onsets_of(context)[0].envelope())
    yield Envelope(np.rint(levels).astype(np.uint8))
