"""A made-up stream, for the views."""

import math

from dalas_coordinator.live.events import Frame, Health, NodeHealth, Sounding, Start
from dalas_coordinator.output.live.board import Board
from dalas_protocol.network import Network, NodeSpec
from tests.support.outcomes import oval_network

FRAME_S = 0.125


def health(network, t_s=0.0, **troubles):
    """`troubles` gives some nodes, by id, a state and a reason."""
    nodes = []
    for index, node in enumerate(network.nodes):
        state, reason = troubles.get(node.id, ("listening", ""))
        told = (-38 + 14 * math.sin(t_s + index), 0.03, 7.0 * index - 20)
        nodes.append(NodeHealth(node.id, state, reason, *(() if state == "absent" else told)))
    return Health(t_s, tuple(nodes))


def frames(from_s, to_s, *speaking, noises=()):
    steps = range(round(from_s / FRAME_S) + 1, round(to_s / FRAME_S) + 1)
    return [Frame(step * FRAME_S, speaking, noises) for step in steps]


def meeting(network, duration_s, knows="position", **troubles):
    """In a room of 8 by 5 m, s1 and s2 sit, s3 walks, and x1 rattles. They take turns."""

    def heard(name, x_m, y_m):
        if knows == "position":
            return Sounding(name, (x_m, y_m, 1.5))
        bearing_deg = math.degrees(math.atan2(y_m - 2.5, x_m - 4)) % 360
        return Sounding(name, None, bearing_deg if knows == "bearing" else None)

    yield Start()
    for step in range(1, round(duration_s / FRAME_S) + 1):
        t_s = step * FRAME_S
        speaking = [heard("s1", 2, 3.5)] * (t_s % 20 < 5)
        speaking += [heard("s2", 6, 1.5)] * (6 < t_s % 20 < 13)
        walker = heard("s3", 4 + 1.8 * math.cos(t_s / 3), 2.5 + 1.1 * math.sin(t_s / 3))
        speaking += [walker] * (12 < t_s % 20 < 19.5)
        yield Frame(t_s, tuple(speaking), (heard("x1", 2.5, 1.2),) * (8 < t_s % 13 < 10))
        if step % 4 == 0:
            yield health(network, t_s, **troubles)


def folded(events, board=None):
    board = board or Board()
    for event in events:
        board = board.after(event)
    return board


NETWORKS = {  # By what `meeting` can know with them.
    "position": oval_network(),
    "bearing": Network(None, (NodeSpec("puck", shape="respeaker-usb"),)),
    "nothing": Network(None, (NodeSpec("phone"), NodeSpec("laptop"))),
}
