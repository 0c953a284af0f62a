"""Run a study's tasks: here, on this machine's cores, or on an executor. Results always come back in order."""

from __future__ import annotations

import contextlib
import contextvars
import functools
import multiprocessing
import os
import pickle
import signal
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import BrokenExecutor, Executor, Future
from typing import Any, NamedTuple

from rootstar.errors import NotAvailableError
from rootstar.numerics import quietly

# Work that would end sooner than this is not worth starting processes for.
_LONG_SECONDS = 2.0
_MOST_IN_FLIGHT = 256
_MOST_BYTES_IN_FLIGHT = 2**28
_ONE_THREAD = dict.fromkeys(
    ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"), "1"
)
_inside_task = contextvars.ContextVar("inside_task", default=False)


class Shared:
    """A function that many tasks call. It is packed once, by cloudpickle so that any pool can run a user's lambda."""

    def __init__(self, function: Callable[[range], Any]) -> None:
        self.function, self.packed = function, b""

    def __reduce__(self) -> tuple[Any, ...]:
        import cloudpickle

        self.packed = self.packed or cloudpickle.dumps(self.function)
        return _unpacked, (self.packed,)


@functools.lru_cache(maxsize=1)
def _unpacked(packed: bytes) -> Shared:
    """A worker keeps the function between tasks, and with it anything that the model has compiled."""
    return Shared(pickle.loads(packed))


class Task(NamedTuple):
    shared: Shared
    rows: range
    worth: float
    """Its part of the study's total, in replicates."""


Finished = Generator[tuple[Task, Any], None, None]
Flying = deque[tuple[Task, Future[Any]]]


def run(tasks: Iterable[Task], total: float, executor: Executor | None, label: str) -> Finished:
    """Each task with its result. Close the generator to give up the rest."""
    rest = iter(tasks)
    finished = _unasked(rest, total) if executor is None else _submitted(rest, executor, _MOST_IN_FLIGHT, deque())
    try:
        with contextlib.closing(finished), _progress(total, label) as advance:
            for task, result in finished:
                advance(task.worth)
                yield task, result
    except BrokenExecutor as error:
        raise NotAvailableError(f"The executor broke down ({error}). Start a new one, or leave it out.") from error


def _call(shared: Shared, rows: range) -> Any:
    token = _inside_task.set(True)
    try:
        with quietly():
            return shared.function(rows)
    finally:
        _inside_task.reset(token)


def _unasked(tasks: Iterator[Task], remaining: float) -> Finished:
    """Start here, and move to the machine's cores once the pace shows that the rest is long."""
    may_spread = not _inside_task.get() and multiprocessing.parent_process() is None
    paces: deque[float] = deque(maxlen=2)
    for task in tasks:
        start = time.perf_counter()
        result = _call(task.shared, task.rows)
        paces.append((time.perf_counter() - start) / task.worth)
        remaining -= task.worth
        yield task, result
        # The first task also pays for imports, so it takes two to tell.
        if may_spread and len(paces) == 2 and min(paces) * remaining > _LONG_SECONDS:
            may_spread = False
            yield from _on_cores(tasks, task.shared)


def _on_cores(tasks: Iterator[Task], example: Shared) -> Finished:
    """Nobody asked for processes, so whatever they cannot do is left to this one."""
    import loky

    try:
        pickle.dumps(example)
    except (pickle.PicklingError, TypeError):
        return
    if (cores := loky.cpu_count()) == 1:
        return
    # Unlike the standard library's pools, loky's does not run the user's script again in each worker.
    pool = loky.get_reusable_executor(
        cores, timeout=10, initializer=_serve, initargs=(_lifeline()[0],), env=_ONE_THREAD
    )
    flying: Flying = deque()
    try:
        yield from _submitted(tasks, pool, 2 * cores, flying)
    except BrokenExecutor:
        yield from ((task, _call(task.shared, task.rows)) for task, _ in flying)


@functools.cache
def _lifeline() -> tuple[Any, Any]:
    """A pipe on which nothing is sent. It closes when this process ends, however that happens."""
    return multiprocessing.Pipe(duplex=False)


def _serve(lifeline: Any) -> None:
    """A worker ends with its parent. A terminal sends it Ctrl-C too, but that is for the study to act on."""

    def watch() -> None:
        with contextlib.suppress(EOFError, OSError):
            lifeline.recv_bytes()
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()


def _submitted(tasks: Iterator[Task], executor: Executor, most: int, flying: Flying) -> Finished:
    """If this fails, `flying` holds every task that was taken and not finished."""

    def oldest() -> tuple[Task, Any]:
        result = flying[0][1].result()
        return flying.popleft()[0], result

    try:
        for task in tasks:
            flying.append((task, Future()))
            flying[-1] = task, executor.submit(_call, task.shared, task.rows)
            room = min(most, 4 + _MOST_BYTES_IN_FLIGHT // (len(task.shared.packed) + 1))
            while flying and (len(flying) >= room or flying[0][1].done()):
                yield oldest()
        while flying:
            yield oldest()
    finally:
        for _, future in flying:
            future.cancel()


@contextlib.contextmanager
def _progress(total: float, label: str) -> Iterator[Callable[[float], Any]]:
    """A bar for work that lasts over a second, on a terminal or in a notebook."""
    is_watched = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
    if _inside_task.get() or not is_watched:
        yield lambda worth: None
        return
    from tqdm import tqdm

    with tqdm(total=total, desc=label, unit=" replicates", unit_scale=True, delay=1, leave=False) as bar:
        yield lambda worth: bar.update(min(worth, total - bar.n))
