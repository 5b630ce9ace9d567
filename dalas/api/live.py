"""`dalas.live`."""

from __future__ import annotations

import queue
import weakref
from contextlib import ExitStack
from pathlib import Path
from typing import Self, Unpack

from dalas.api.inputs import Source
from dalas.api.rounds import RoundOptions, connect, input_files, make_plan
from dalas.api.saving import reporter
from dalas_coordinator.cluster.plan import Plan
from dalas_coordinator.live.events import Event
from dalas_coordinator.live.listening import Listening, Wishes
from dalas_coordinator.results import Result
from dalas_dsp.errors import InputError
from dalas_dsp.folders import StrPath


class Stream:
    """An iterator of events. Once it has ended or is closed, `result` is what it made of them."""

    def __init__(
        self, plan: Plan, options: RoundOptions, wishes: Wishes, keep: Path | None
    ) -> None:
        self._events: queue.SimpleQueue[Event | None] = queue.SimpleQueue()
        self._result: Result | None = None
        with ExitStack() as stack:
            reached, transport = stack.enter_context(connect(plan, options, plan.local_share, keep))
            self._listening = listening = Listening(reached, transport, wishes, self._events.put)
            stack.callback(listening.ended.exception)  # The nodes must outlast the stream.
            stack.callback(listening.stop)
            self._release = weakref.finalize(self, stack.pop_all().close)
        listening.ended.add_done_callback(lambda _, events=self._events: events.put(None))  # type: ignore[misc]

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Event:
        if self._release.alive and (event := self._events.get()) is not None:
            return event
        self.close()
        raise StopIteration

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error: type[BaseException] | None, *_: object) -> None:
        self.close(then_round=error is None)

    def stop(self) -> None:
        """Ask it to end. The events then run on to the last. Any thread may call this."""
        self._listening.stop()

    def close(self, *, then_round: bool = True) -> None:
        """Stop listening, and make the result."""
        if self._release.alive:
            try:
                self.stop()
                self._result = self._listening.result(then_round=then_round)
            finally:
                self._release()

    @property
    def result(self) -> Result:
        """Closes the stream, if it is still open."""
        self.close()
        return self._result or self._listening.ended.result()


def live(
    network: Source | None = None,
    *,
    replay: bool = False,
    paced: bool = True,
    keep: StrPath | None = None,
    then_round: bool = True,
    **options: Unpack[RoundOptions],
) -> Stream:
    """Listen with the nodes' sound cards, and tell who speaks and where as it happens.

    `replay` plays recordings in their place: at their own speed or, unless `paced`, as fast as can
    be. The nodes that are started here keep their recordings in the folder `keep`. If every node
    has a recording of the stream, the usual round on those makes the result, unless `then_round`
    is off. It listens until it is stopped, or up to `to_s`.
    """
    plan, out = make_plan(network, options), options.get("out")
    if plan.from_s:
        raise InputError("a stream starts at time zero; leave out the start of the window")
    cards = [node.id for node in plan.network.nodes if node.device]
    if replay and cards and not options.get("keys"):
        raise InputError(f"node {cards[0]!r} has a sound card and no recording to replay")
    if cards and not replay:
        if options.get("radio") is not None:
            raise InputError("simulated links have a clock of their own, so they need --replay")
        options["processes"] = options.get("processes") or not options.get("keys")
    wanted = out is not None and options.get("report", True)
    wishes = Wishes(
        replay,
        paced,
        then_round,
        None if out is None else Path(out),
        options.get("force", False),
        reporter(wanted, options.get("truth")) if wanted else None,
        input_files(network, plan.network),
    )
    return Stream(plan, options, wishes, None if keep is None else Path(keep))
