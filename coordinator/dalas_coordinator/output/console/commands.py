"""The console's commands. Each takes the rest of its line, so ids and paths need no quoting."""

from __future__ import annotations

import inspect
import re
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from rich.console import Console as Screen

from dalas_coordinator.cluster.membership import roll_call
from dalas_coordinator.cluster.plan import Plan
from dalas_coordinator.live.listening import Listening, Wishes
from dalas_coordinator.output import tables
from dalas_coordinator.output.console.text_map import floor_plan
from dalas_coordinator.output.live.terminal import line_view
from dalas_coordinator.output.report.page import write_report
from dalas_coordinator.output.result_files import write_result
from dalas_coordinator.results import Result
from dalas_coordinator.rounds import run_round
from dalas_dsp.errors import InputError
from dalas_dsp.folders import new_folder
from dalas_dsp.outputs import result_kind
from dalas_protocol.settings import Settings, resolve_settings
from dalas_protocol.transport import Transport
from dalas_protocol.validation import unknown

COMMANDS = "nodes round listen stop set speakers map traffic drop restore save help quit".split()  # noqa: SIM905
_WHILE_LISTENING = {"stop", "help", "quit"}


class Console:
    """`given` holds the settings that the user chose, which outlast a change of preset."""

    def __init__(
        self, plan: Plan, given: dict[str, object], transport: Transport, screen: Screen
    ) -> None:
        self.finished = False
        self._plan = replace(plan, progress=lambda step: screen.print(f"  {step}", style="dim"))
        self._given, self._transport, self._screen = given, transport, screen
        self._result: Result | None = None
        self._listening: Listening | None = None
        self._view = ExitStack()

    def execute(self, line: str) -> None:
        """Run one line. Blank lines and lines that start with # do nothing."""
        name, rest = (*line.split(maxsplit=1), "", "")[:2]
        if not name or name.startswith("#"):
            return
        command = self._command(name := "quit" if name == "exit" else name.lower())
        if self._listening and name not in _WHILE_LISTENING:
            if not self._listening.ended.done():
                raise InputError(f"the nodes are listening; `stop` comes before `{name}`")
            self._stop("")
        if inspect.signature(command).parameters:
            command(re.sub(r"""^(["'])(.*)\1$""", r"\2", rest.strip()))
        elif rest.strip():
            raise InputError(f"{name} takes no argument, but was given {rest.strip()!r}")
        else:
            command()

    def close(self) -> None:
        """A stream that still runs is stopped, and its folder written."""
        if self._listening:
            self._listening.stop()
            self._conclude(self._listening, then_round=False)

    def completions(self) -> dict[str, set[str] | None]:
        ids = {node.id for node in self._plan.network.nodes}
        arguments = {"drop": ids, "restore": ids, "set": set(Settings.__struct_fields__)}
        return dict.fromkeys(COMMANDS) | arguments | {"help": set(COMMANDS)}

    def _command(self, name: str) -> Callable[..., None]:
        if name not in COMMANDS:
            raise InputError(unknown("command", name, COMMANDS))
        command: Callable[..., None] = getattr(self, f"_{name}")
        return command

    def _latest(self) -> Result:
        if self._result is None:
            raise InputError("there is no result to use: `round` has to succeed first")
        return self._result

    def _nodes(self) -> None:
        """nodes: Ask every node how it and its audio are."""
        self._screen.print(tables.nodes_table(roll_call(self._plan, self._transport)))

    def _round(self, window: str) -> None:
        """round [FROM [TO]]: Count, locate and separate; optionally between two times, in s."""
        self._result = None  # A failed round must not leave an older result to be saved as its own.
        try:
            times_s = dict(zip(("from_s", "to_s"), map(float, window.split()), strict=False))
        except ValueError:
            times_s = {}
        if len(times_s) != len(window.split()):
            raise InputError(f"round takes up to two times in seconds, not {window!r}")
        self._show(run_round(replace(self._plan, **times_s), self._transport))  # type: ignore[arg-type]

    def _listen(self, path: str) -> None:
        """listen [DIR]: Say who speaks as it happens, with a result in DIR."""
        plan, self._result = self._plan, None
        replay = not any(node.device for node in plan.network.nodes)
        out = Path(path).expanduser() if path else None
        with ExitStack() as view:
            show = view.enter_context(line_view(plan.network, self._screen))
            wishes = Wishes(replay, out=out, report=write_report)
            self._listening = Listening(plan, self._transport, wishes, show)
            self._listening.ended.add_done_callback(self._say_failure)
            self._view = view.pop_all()

    def _stop(self, when: str) -> None:
        """stop [AT]: End the stream, now or when it reaches a time in s, and make its result."""
        if self._listening is None:
            raise InputError("there is nothing to stop: `listen` comes first")
        if not re.fullmatch(r"(\d+(\.\d*)?)?", when):
            raise InputError(f"stop takes a time in seconds or nothing, not {when!r}")
        self._listening.stop(float(when or 0))
        self._conclude(self._listening, then_round=True)

    def _conclude(self, listening: Listening, *, then_round: bool) -> None:
        listening.ended.exception()  # Waits. After Ctrl-C here, the nodes are still listening.
        self._listening = None
        self._view.close()
        self._show(listening.result(then_round=then_round))

    def _say_failure(self, ended: Future[Result]) -> None:
        if error := ended.exception():
            self._screen.print(f"The stream has ended: {error}")

    def _show(self, result: Result) -> None:
        self._result = result
        self._speakers()
        self._screen.print(tables.outcome_summary(result))

    def _set(self, assignment: str) -> None:
        """set [KEY VALUE]: Change a setting for the next rounds, or list them all."""
        if not assignment:
            self._screen.print(tables.settings_table(self._plan.settings))
            return
        match = re.fullmatch(r"""([^\s=]+)(?:\s*=\s*|\s+)(["']?)(\S+)\2""", assignment)
        if not match:
            raise InputError(f"set needs a key and a value, as in `set laps 4`, not {assignment!r}")
        given = self._given | {match[1]: match[3]}
        self._plan, self._given = replace(self._plan, settings=resolve_settings([given])), given
        self._screen.print(f"{match[1]} = {getattr(self._plan.settings, match[1])}")

    def _speakers(self) -> None:
        """speakers: Show who the last round found, and any noises."""
        self._screen.print(tables.speakers_table(self._latest()))

    def _map(self) -> None:
        """map: Draw the floor plan, with the last round's map and speakers."""
        self._screen.print(floor_plan(self._plan.network, self._result, self._screen.width))

    def _traffic(self) -> None:
        """traffic: Show the last round's bytes by link and kind, beside raw audio's."""
        self._screen.print(tables.traffic_tables(self._latest().traffic))

    def _drop(self, node_id: str) -> None:
        """drop ID: Leave a node out of the next rounds."""
        self._exclude(self._plan.excluded | {self._plan.network.node(node_id).id})

    def _restore(self, node_id: str) -> None:
        """restore ID: Take a dropped node back in."""
        self._exclude(self._plan.excluded - {self._plan.network.node(node_id).id})

    def _exclude(self, node_ids: frozenset[str]) -> None:
        self._plan = replace(self._plan, excluded=node_ids)
        self._screen.print(f"Left out: {', '.join(sorted(node_ids)) or 'nobody'}.")

    def _save(self, path: str) -> None:
        """save DIR: Write the last round's result to a new folder."""
        if not path:
            raise InputError("save needs the name of a folder")
        result = self._latest()
        with new_folder(Path(path).expanduser(), result_kind(report=True)) as folder:
            write_result(result, folder)
            write_report(result, folder)
        self._screen.print(f"Wrote {path}.")

    def _help(self, name: str) -> None:
        """help [COMMAND]: Explain the commands."""
        texts = [self._command(each).__doc__ or "" for each in ([name] if name else COMMANDS)]
        self._screen.print(tables.table(["command", "does"], (t.split(": ", 1) for t in texts)))

    def _quit(self) -> None:
        """quit: Leave the console. Nodes that were already running keep running."""
        self.finished = True
