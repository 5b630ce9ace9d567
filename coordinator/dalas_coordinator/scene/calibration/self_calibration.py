"""Places the devices by what they heard: from a network to a bundle, and from its map back."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import compress

import numpy as np

from dalas_coordinator.cluster.session import Session
from dalas_coordinator.scene import remarks
from dalas_coordinator.scene.calibration.bundle import (
    CLOCK,
    HEADING,
    KNOWN,
    Bundle,
    Rig,
    Signatures,
)
from dalas_coordinator.scene.calibration.maps import UNKNOWN, Map, anchors, best_map, framed
from dalas_coordinator.scene.layouts.free_layout import FreeLayout
from dalas_coordinator.scene.layouts.room_layout import heights_m, turned
from dalas_coordinator.scene.source import Source
from dalas_dsp.arrays import Floats, Ints
from dalas_protocol.geometry import ArrayGeometry, Room
from dalas_protocol.network import Network, NodeSpec

# Standard errors of a device's x, y, z and heading, by what the network says of it.
TAPED = (0.02, 0.02, 0.02, 0.05)
_NEAR = (0.25, 0.25, 0.05, UNKNOWN)
_ON_TABLE = (UNKNOWN, UNKNOWN, 0.05, UNKNOWN)

_ANY_ROOM = Room((1.0, 1.0, 2.5), (1.1, 1.7))  # Only its heights are used.
LEAST_PLACES = 2.0  # Votes. One person's sway is too small to measure a table by.
_SURE_SIGMAS = 2.5  # A correction is told if it is this many of its own errors,
_BEYOND_TAPE = (0.12, 0.12, 0.2, 0.2)  # and more than a careless tape's: x, y, z and heading.


@dataclass(frozen=True)
class Survey:
    """A map of these nodes, from the `used` baselines of a layout."""

    nodes: Sequence[NodeSpec]
    used: Ints
    bundle: Bundle
    map: Map

    def network(self, given: Network, node_ids: Sequence[str]) -> Network:
        """The network with these nodes where the map has them."""
        poses = {node.id: pose for node, pose in zip(self.nodes, self.map.poses, strict=True)}
        nodes = (
            _posed(node, poses[node.id], given.room) if node.id in node_ids else node
            for node in given.nodes
        )
        return replace(given, nodes=tuple(nodes))

    def misplaced(self, sigmas: float = 0.0) -> dict[str, Floats]:
        """Each measured node's correction to x, y, z and heading, if it has one.

        What a careless tape could explain is 0, and so is what is within `sigmas` of its error.
        """
        strays = self.bundle.rig.strays(self.map.poses)[:, :CLOCK]
        bars = np.maximum(sigmas * self.map.pose_errors[:, :CLOCK], _BEYOND_TAPE)
        clear = np.where(np.abs(strays) > bars, strays, 0)
        return {
            n.id: own for n, own in zip(self.nodes, clear, strict=True) if n.mics_m and own.any()
        }


def calibrate(session: Session, layout: FreeLayout, sources: Sequence[Source]) -> Survey | None:
    """The map of a network that was not measured, if it is fixed. The session then takes it on."""
    network = _as_heard(session)
    survey = surveyed(network, session.arrays, layout, sources)
    if survey is None or not survey.map.fixed:
        remarks.on_no_map(session)
        return None
    misplaced = survey.misplaced(_SURE_SIGMAS)
    located = compress(survey.nodes, survey.map.located)
    if moved := [node.id for node in located if not node.mics_m or node.id in misplaced]:
        session.place(survey.network(network, moved))
        remarks.on_corrections(session, misplaced)
    if not framed(survey.bundle):
        remarks.on_own_frame(session)
    return survey


def _as_heard(session: Session) -> Network:
    """The network, in which a device that turned out to have one microphone has that shape."""

    def known(node: NodeSpec) -> NodeSpec:
        if node.shape_m or node.id not in session.arrays or len(session.arrays[node.id]) > 1:
            return node
        (mic,) = session.statuses[node.id].mics
        channel = node.channels[mic] if node.channels else mic + 1
        return replace(node, shape=((0.0, 0.0, 0.0),), channels=(channel,))

    return replace(session.plan.network, nodes=tuple(map(known, session.plan.network.nodes)))


def surveyed(
    network: Network,
    arrays: Mapping[str, ArrayGeometry],
    layout: FreeLayout,
    sources: Sequence[Source],
    doubts: Mapping[str, Sequence[float]] | None = None,
) -> Survey | None:
    """The best map from sources with this layout's baselines, or None if there can be none.

    `doubts` replaces the standard errors of some nodes' given poses.
    """
    nodes = [network.node(node_id) for node_id in arrays]
    mouths_m, table_m = heights_m(network.region or _ANY_ROOM)
    rig, used = _rig(nodes, list(arrays.values()), layout, table_m, doubts or {})
    heard = Signatures.of(sources, used) if len(used) else None
    if heard is None or heard.shares.sum() < LEAST_PLACES:
        return None
    bundle = Bundle(rig, heard, mouths_m, table_m)
    if not bundle.bridges.any() and anchors(bundle).sum() < 2:
        return None  # Bearings alone fix no scale.
    if bundle.bridges.all() and not anchors(bundle).any():
        return None  # Delays alone fit the mirror image as well.
    found = best_map(bundle)
    return Survey(nodes, used, bundle, found if framed(bundle) else _tidy(found, bundle, network))


def _rig(
    nodes: Sequence[NodeSpec],
    arrays: Sequence[ArrayGeometry],
    layout: FreeLayout,
    table_m: float,
    doubts: Mapping[str, Sequence[float]],
) -> tuple[Rig, Ints]:
    """The rig, and its baselines among the layout's. A device of unknown shape is a point."""
    arms_m = np.concatenate(
        [
            np.zeros((len(array), 3)) if array.mics_m is None else array.mics_m - _centre_m(node)
            for node, array in zip(nodes, arrays, strict=True)
        ]
    )[layout.ends]
    owners = np.repeat(np.arange(len(nodes)), [len(array) for array in arrays])[layout.ends]
    bridges = owners[:, 0] != owners[:, 1]
    used = np.flatnonzero(bridges | arms_m.any(axis=(1, 2)))

    means, sigmas = np.zeros((2, len(nodes), CLOCK + 1))
    for mean, sigma, node, array in zip(means, sigmas, nodes, arrays, strict=True):
        if node.mics_m:
            mean[:3], sigma[:CLOCK] = _centre_m(node), doubts.get(node.id, TAPED)
        elif node.near_m:
            mean[:3], sigma[:CLOCK] = node.near_m, _NEAR
        else:
            mean[2], sigma[:CLOCK] = table_m, _ON_TABLE
        if len(array) < 2 or array.mics_m is None:
            sigma[HEADING] = UNKNOWN  # A point has none.
    sigmas[:, CLOCK] = UNKNOWN if bridges.any() else KNOWN
    return Rig(owners[used], arms_m[used], means, sigmas), used


def _tidy(found: Map, bundle: Bundle, network: Network) -> Map:
    """The map in a frame of its own, with x from the first device towards the farthest.

    It is laid on the one place that was given, or in the middle of the room, or else at 0, 0.
    """
    poses, known = found.poses.copy(), anchors(bundle)
    gaps_m = poses[:, :2] - poses[0, :2]
    x_m, y_m = gaps_m[np.hypot(*gaps_m.T).argmax()]
    turn_rad = -np.arctan2(y_m, x_m)
    target_m: Floats = np.zeros(3)
    if known.any():
        target_m = bundle.rig.means[known][0, :3]
    elif room := network.room:
        target_m = room.origin_m + np.array(room.size_m) / 2
        turn_rad += np.pi / 2 * (room.size_m[1] > room.size_m[0])
    poses[:, :3], points_m = turned(poses, turn_rad), turned(found.points_m, turn_rad)
    poses[:, HEADING] += turn_rad
    shift_m = (target_m - poses[known if known.any() else ~known, :3].mean(axis=0)) * [1, 1, 0]
    poses[:, :3] += shift_m
    return replace(found, poses=poses, points_m=points_m + shift_m)


def _centre_m(node: NodeSpec) -> Floats:
    return np.asarray(np.mean(node.shape_m or [(0.0, 0.0, 0.0)], axis=0))


def _posed(node: NodeSpec, pose: Floats, room: Room | None) -> NodeSpec:
    """A device of unknown shape gets only `near_m`. None is put through a wall."""
    mics_m = pose[:3] + turned(
        np.array(node.shape_m or [(0, 0, 0)]) - _centre_m(node), pose[HEADING]
    )
    if room:
        inside_m = np.clip(mics_m, room.origin_m, np.add(room.origin_m, room.size_m)) - mics_m
        mics_m += inside_m[np.abs(inside_m).argmax(axis=0), range(3)]
    points = tuple(map(tuple, mics_m.tolist()))
    if node.shape_m is None:
        return replace(node, near_m=points[0])
    return replace(node, mics_m=points, shape=node.shape if len(points) > 1 else None, near_m=None)
