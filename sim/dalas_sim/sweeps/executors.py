"""Where a sweep's scenes run: local processes, a Dask cluster, or any other Executor."""

from __future__ import annotations

import multiprocessing
import os
import signal
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Executor, Future, wait
from contextlib import contextmanager, suppress
from multiprocessing.connection import Connection

import loky

from dalas_dsp.errors import InputError, RunError
from dalas_dsp.threads import ONE_THREAD
from dalas_sim.sweeps.trials import Job, Outcome, failure, run_job

_CONNECT_S = 10
_REMOTE_BACKLOG = 2000  # Scenes handed to an executor of unknown size at one time.

Report = Callable[[dict[str, Outcome]], None]


def run_locally(jobs: Sequence[Job], report: Report, workers: int | None = None) -> None:
    """A process per core. A scene that kills its process, even when run alone, is a failed row.

    loky's workers do not import `__main__`, and receive functions by value. So scripts need no
    guard, and methods may be lambdas or live in a notebook.
    """
    count = min(workers or loky.cpu_count(), len(jobs))
    waiting = deque(jobs)
    while waiting:
        with _processes(count) as executor:
            suspects = _drain(executor, waiting, count, report)
        for job in suspects:
            with _processes(1) as executor:
                if _drain(executor, deque([job]), 1, report):
                    died = RunError("the worker process died, perhaps for lack of memory")
                    report({trial.key: failure(died) for trial in job.trials})


def run_on(executor: Executor, jobs: Sequence[Job], report: Report) -> None:
    if _drain(executor, deque(jobs), _REMOTE_BACKLOG, report):
        raise RunError("the executor broke down; run the sweep again to resume it")


@contextmanager
def dask_executor(address: str) -> Iterator[Executor]:
    try:
        from distributed import Client
        from distributed.comm.addressing import get_address_host_port
    except ImportError:
        raise InputError("--scheduler needs Dask: pip install distributed") from None
    try:
        get_address_host_port(address)  # A Client that fails to parse it hangs at exit.
        client = Client(address, timeout=_CONNECT_S, set_as_default=False)  # type: ignore[no-untyped-call]
    except ValueError as error:
        raise InputError(
            f"scheduler {address!r}: must look like tcp://HOST:PORT ({error})"
        ) from None
    except OSError:
        raise RunError(f"no Dask scheduler answered at {address} in {_CONNECT_S} s") from None
    with client:
        yield client.get_executor(pure=False)  # type: ignore[no-untyped-call]


@contextmanager
def _processes(count: int) -> Iterator[Executor]:
    lifeline, held = multiprocessing.Pipe(duplex=False)
    with lifeline, held:
        executor = loky.ProcessPoolExecutor(
            count, env=ONE_THREAD, initializer=_become_worker, initargs=(lifeline,)
        )
        try:
            yield executor
        finally:
            executor.shutdown(kill_workers=True)


def _become_worker(lifeline: Connection) -> None:
    """Only the parent holds the pipe's other end, which closes even if the parent is killed."""

    def exit_with_parent() -> None:
        with suppress(EOFError):
            lifeline.recv_bytes()
        os._exit(0)

    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle.
    threading.Thread(target=exit_with_parent, daemon=True).start()


def _drain(executor: Executor, waiting: deque[Job], at_once: int, report: Report) -> list[Job]:
    """Run jobs until none wait or the executor breaks. Returns those that were lost with it."""
    running: dict[Future[dict[str, Outcome]], Job] = {}
    lost: list[Job] = []
    try:
        while running or (waiting and not lost):
            while waiting and not lost and len(running) < at_once:
                job = waiting.popleft()
                try:
                    running[executor.submit(run_job, job)] = job
                except BrokenExecutor:
                    lost.append(job)
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                job = running.pop(future)
                if future.cancelled() or isinstance(error := future.exception(), BrokenExecutor):
                    lost.append(job)
                elif error:
                    report({trial.key: failure(error) for trial in job.trials})
                else:
                    report(future.result())
    finally:
        for future in running:
            future.cancel()
    return lost
