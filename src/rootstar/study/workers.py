"""Run a study's chunks: here, on this machine's cores, or on an executor. Results always come back in order."""

from __future__ import annotations

import contextlib
import contextvars
import itertools
import multiprocessing
import pickle
import signal
import sys
import time
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sized
from concurrent.futures import Executor, Future
from typing import Any, Generic, TypeVar

from rootstar.numerics import quietly

Item = TypeVar("Item", bound=Sized)
Result = TypeVar("Result")

# Work that would end sooner than this is not worth starting processes for.
_LONG_SECONDS = 2.0
_MOST_IN_FLIGHT = 256
_ONE_THREAD = dict.fromkeys(
    ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"), "1"
)
_inside_task = contextvars.ContextVar("inside_task", default=False)


class _Task(Generic[Item, Result]):
    """One call. It travels by cloudpickle, so that any process pool can run a user's lambda."""

    def __init__(self, work: Callable[[Item], Result], item: Item) -> None:
        self.work, self.item = work, item

    def __call__(self) -> Result:
        token = _inside_task.set(True)
        try:
            with quietly():
                return self.work(self.item)
        finally:
            _inside_task.reset(token)

    def __reduce__(self) -> tuple[Any, ...]:
        import cloudpickle

        return _unpacked, (cloudpickle.dumps((self.work, self.item)),)


def _unpacked(payload: bytes) -> _Task[Any, Any]:
    return _Task(*pickle.loads(payload))


def _call(task: _Task[Item, Result]) -> Result:
    return task()


def run(
    work: Callable[[Item], Result], items: Iterable[Item], total: int, executor: Executor | None, label: str
) -> Generator[Result, None, None]:
    """`work` on each item, whose lengths add up to `total`. Close the generator to give up the rest."""
    tasks = (_Task(work, item) for item in items)
    finished = _unasked(tasks, total) if executor is None else _submitted(tasks, executor, _MOST_IN_FLIGHT)
    with contextlib.closing(finished), _progress(total, label) as advance:
        for size, result in finished:
            advance(size)
            yield result


def _unasked(tasks: Iterator[_Task[Item, Result]], total: int) -> Generator[tuple[int, Result], None, None]:
    """Start here, and move to the machine's cores once the pace shows that the rest is long."""
    may_spread = not _inside_task.get() and multiprocessing.parent_process() is None
    paces: deque[float] = deque(maxlen=2)
    for task in tasks:
        start, size = time.perf_counter(), len(task.item)
        result = task()
        paces.append((time.perf_counter() - start) / size)
        total -= size
        yield size, result
        # The first chunk also pays for imports, so it takes two to tell.
        if may_spread and len(paces) == 2 and min(paces) * total > _LONG_SECONDS:
            may_spread = False
            if (cores := _usable_cores(task)) > 1:
                yield from _submitted(tasks, _pool(cores), 4 * cores)


def _usable_cores(task: _Task[Any, Any]) -> int:
    """Just this one if the user's functions hold something, such as a lock, that cannot go to another process."""
    import loky

    try:
        pickle.dumps(task)
    except (pickle.PicklingError, TypeError):
        return 1
    return int(loky.cpu_count())


def _pool(cores: int) -> Executor:
    """Unlike the standard library's pools, loky's does not run the user's script again in each worker."""
    import loky

    pool: Executor = loky.get_reusable_executor(cores, timeout=10, initializer=_ignore_interrupts, env=_ONE_THREAD)
    return pool


def _ignore_interrupts() -> None:
    """A terminal sends Ctrl-C to the workers too, but it is for the study to act on."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)


def _submitted(
    tasks: Iterator[_Task[Item, Result]], executor: Executor, most: int
) -> Generator[tuple[int, Result], None, None]:
    flying: deque[tuple[int, Future[Result]]] = deque()
    try:
        while True:
            for task in itertools.islice(tasks, most - len(flying)):
                flying.append((len(task.item), executor.submit(_call, task)))
            if not flying:
                return
            size, future = flying[0]
            yield size, future.result()
            flying.popleft()
    finally:
        for _, future in flying:
            future.cancel()


@contextlib.contextmanager
def _progress(total: int, label: str) -> Iterator[Callable[[int], Any]]:
    """A bar for work that lasts over a second, on a terminal or in a notebook."""
    is_watched = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
    if _inside_task.get() or not is_watched:
        yield int
        return
    from tqdm import tqdm

    with tqdm(total=total, desc=label, unit=" data sets", unit_scale=True, delay=1, leave=False) as bar:
        yield bar.update
