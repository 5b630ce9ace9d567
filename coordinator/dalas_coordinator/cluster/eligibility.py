"""Which of the nodes that answered are fit for a round, and whether they are enough for it."""

from __future__ import annotations

import statistics
from collections.abc import Mapping

from msgspec.structs import replace

from dalas_coordinator.cluster.plan import Plan
from dalas_dsp.errors import InputError, RunError
from dalas_protocol.messages.membership import Status
from dalas_protocol.network import ONE_MICROPHONE, Network
from dalas_protocol.sharing import NEEDED_BY_SEPARATION, SHARED_SOUND, SHARES, exceeds

MIN_NODES = 2  # One pair gives only a bearing, which is no answer for a larger network.
_NOISY_DB = 12.0
_GATINGS = 3  # Fewer silences are a mute button, or packets that were lost.
_GATED_SHARE = 0.02  # Even a gate in a lively meeting is shut for more of the time than this,
_HISSING_SHARE = 0.002  # and a microphone that hears a room's noise is silent for less than this.


def judged(network: Network, statuses: Mapping[str, Status]) -> dict[str, Status]:
    """The nodes' own reports, with what only the coordinator can tell."""
    return _without_loners(network, _compared(statuses))


def require_enough(network: Network, fit: Mapping[str, Status], dropped: Mapping[str, str]) -> None:
    """`dropped` has the reason for each of the others."""
    an_array, total = any(len(status.mics) > 1 for status in fit.values()), len(network.nodes)
    needed = min(1 if an_array and not network.measured else MIN_NODES, total)
    if len(fit) < needed:
        by_reason: dict[str, list[str]] = {}
        for node_id, reason in sorted(dropped.items()):
            by_reason.setdefault(reason, []).append(node_id)
        why = "; ".join(f"{', '.join(ids)}: {reason}" for reason, ids in by_reason.items())
        raise RunError(f"{len(fit)} of {total} nodes are left, and a round needs {needed}: {why}")


def _without_loners(network: Network, statuses: Mapping[str, Status]) -> dict[str, Status]:
    """Drops each node that has one microphone, and no other node's sound to compare it with."""
    fit = {i: status for i, status in statuses.items() if status.condition != "dropped"}
    sharing = sum(status.share == "audio" for status in fit.values())
    result = dict(statuses)
    for node_id, status in fit.items():
        if len(status.mics) > 1:
            continue
        if network.measured:
            why = "one microphone alone measures no delay"
        elif status.share != "audio":
            why = (
                "one microphone takes part only by being compared with other nodes' sound, but it "
                f"runs with --share {status.share}; its owner must start it with --share audio"
            )
        elif sharing == 1 < len(fit):
            why = "it has one microphone, and no other node runs with --share audio"
        else:
            continue
        result[node_id] = status.marked("dropped", why)
    return result


def require_two_microphones(statuses: Mapping[str, Status]) -> None:
    """For a network all of whose nodes answered, so that only the input can be at fault."""
    fit = [status for status in statuses.values() if status.condition != "dropped"]
    if sum(len(status.mics) for status in fit) == 1:
        reasons = "; ".join(f"{i}: {s.reason}" for i, s in statuses.items() if s.reason)
        found = f" ({reasons})" if reasons else ""
        raise InputError(f"only one microphone is usable{found}; {ONE_MICROPHONE}")


def require_consent(plan: Plan, statuses: Mapping[str, Status]) -> None:
    """Nodes refuse by themselves. Asking first spares a round that would fail at its end."""
    refusing = {i: s.share for i, s in statuses.items() if exceeds(plan.share, s.share)}
    if refusing:
        least = min(refusing.values(), key=SHARES.index)
        possible = next(name for name, share in NEEDED_BY_SEPARATION.items() if share == least)
        nodes = ", ".join(f"node {i!r} (--share {share})" for i, share in refusing.items())
        raise RunError(
            f"separation = {plan.settings.separation} needs {SHARED_SOUND[plan.share]}, which "
            f"are refused by {nodes}; use separation = {possible}, or have each owner start "
            f"`dalas node` with --share {plan.share}"
        )


def _compared(statuses: Mapping[str, Status]) -> dict[str, Status]:
    """Adds what shows only when the nodes' reports lie side by side."""
    if all(status.silent for status in statuses.values()):  # Then nobody spoke: that is an answer.
        return {i: replace(status, condition="degraded") for i, status in statuses.items()}
    typical_db = statistics.median(status.dynamic_db for status in statuses.values())
    shares = [status.silent_share for status in statuses.values() if status.condition != "dropped"]
    hissing = 3 * sum(share < _HISSING_SHARE for share in shares) >= len(shares)  # Not a dry room.
    owners: dict[bytes, str] = {}
    compared = dict(statuses)
    for node_id, status in statuses.items():
        if status.condition == "dropped":
            continue
        if (owner := owners.setdefault(status.fingerprint, node_id)) != node_id:
            reason = f"its recording is a duplicate of that of node {owner!r}"
            compared[node_id] = replace(status, condition="dropped", reason=reason)
        elif status.silences >= _GATINGS and status.silent_share >= _GATED_SHARE and hissing:
            reason = (
                f"gated: {status.silent_share:.0%} of it is digital silence, where others hear "
                "the room; is a denoiser on?"
            )
            compared[node_id] = status.marked("degraded", reason)
        elif status.condition == "ok" and status.dynamic_db < min(
            typical_db - _NOISY_DB, _NOISY_DB
        ):
            reason = (
                f"noisy: sound rises {status.dynamic_db:.0f} dB here, {typical_db:.0f} elsewhere"
            )
            compared[node_id] = replace(status, condition="degraded", reason=reason)
    return compared
