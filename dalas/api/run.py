"""`dalas.run`, `dalas.check` and `dalas.settings`."""

from __future__ import annotations

from typing import Any, Unpack

from dalas.api.given import GivenTurns, Positions
from dalas.api.inputs import Source
from dalas.api.rounds import RoundOptions, perform
from dalas_coordinator.output.result_files import write_result
from dalas_coordinator.results import Outcome, Result
from dalas_coordinator.rounds import run_check, run_round
from dalas_protocol.settings import Settings, resolve_settings


def run(
    network: Source | None = None,
    *,
    positions: Positions | None = None,
    turns: GivenTurns | None = None,
    **options: Unpack[RoundOptions],
) -> Result:
    """Count, locate and separate the speakers that a network recorded.

    `network` is a network file, a `Network`, or recordings that are a node each and need no layout.
    With `positions`, or `turns` such as an RTTM file, the speakers are exactly those given.
    Runs in this process and writes nothing, unless `RoundOptions` say otherwise. Raises
    `InputError` for input that cannot be used, and `RunError` if too few nodes are left.
    """
    return perform(run_round, write_result, network, options, positions=positions, turns=turns)


def check(network: Source | None = None, **options: Unpack[RoundOptions]) -> Outcome:
    """Check the layout and the recordings: `nodes` says what a round would find wrong."""
    unsaved = options | RoundOptions(out=None)
    return perform(run_check, lambda *_: None, network, unsaved, wants_voices=False)


def settings(preset: str = "robust", **changes: Any) -> Settings:
    """The settings of a preset, with any changes, validated."""
    return resolve_settings([{"preset": preset}, changes])
