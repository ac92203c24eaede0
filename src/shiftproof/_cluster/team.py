"""One task on each worker at the same time, as LightGBM's distributed training needs.

Dask runs the tasks. They exchange small values through its queues, by way of this process, which
also notices when one of them is lost.
"""

import os
import socket
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from typing import Any, TypeVar

import dask
import numpy as np
from distributed import KilledWorker, Queue, get_client, get_worker, wait
from distributed.comm import get_address_host

from .._errors import InputError
from .._solvers.data import Held
from .._typing import Floats
from .cluster import worker_limits

T = TypeVar("T")

_ATTEMPTS = 3
_POLL = 0.25  # seconds between looks at the workers
_GRACE = 5  # seconds for a task to end by itself
_RETURN = 60  # seconds for a worker to come back or resume
_SILENCE = 1800  # seconds for any sign of progress


class FewerWorkers(Exception):
    """A worker was lost and has not come back, so the others may lack room for its parts."""


class _Lost(Exception):
    """A task's worker is gone."""


class Team:
    """How a task exchanges values with the others. This base class serves a task that is alone."""

    def total(self, values: Floats) -> Floats:
        """The sum of all tasks' values. Every task must call it, in the same order."""
        return values

    def network(self) -> dict[str, Any]:
        """LightGBM's parameters for one booster that all tasks grow together."""
        return {}


@dataclass
class _Teammate(Team):
    rank: int
    outbox: Queue
    inbox: Queue
    step: int = 0

    def total(self, values: Floats) -> Floats:
        return np.asarray(np.sum(self._gather(values.tolist()), axis=0))

    def network(self) -> dict[str, Any]:
        worker = get_worker()
        host = socket.gethostbyname(get_address_host(worker.address))
        # The port stays taken until all have chosen, so that no two on a machine choose alike.
        with socket.socket() as placeholder:
            placeholder.bind((host, 0))
            port = placeholder.getsockname()[1]
            machines = self._gather(f"{host}:{port}")
        return {
            "tree_learner": "data",
            "machines": ",".join(machines),
            "num_machines": len(machines),
            "local_listen_port": port,
            "time_out": _SILENCE // 60,
        }

    def _gather(self, value: Any) -> list[Any]:
        self.outbox.put([self.rank, self.step, value])
        self.step += 1
        if (values := self.inbox.get(timeout=2 * _SILENCE)) is None:
            raise _Lost
        return list(values)


def run_together(work: Callable[..., T], parts: Held, *shared: Any) -> T:
    """Share the parts among the workers, and call ``work(team, its parts, *shared)`` on each.

    The first worker's result is returned. If a worker is lost, all start again once it is back.
    """
    if (workers := worker_limits()) is None:
        result: T = dask.delayed(_Job(work, shared), pure=False)(Team(), parts.parts).compute()
        return result
    for _ in range(_ATTEMPTS):
        with suppress(_Lost, KilledWorker):
            return _attempt(_Job(work, shared), parts)  # type: ignore[no-any-return]
        try:
            get_client().wait_for_workers(len(workers), timeout=_RETURN)
        except TimeoutError:
            raise FewerWorkers from None
    raise InputError(
        f"A worker was lost {_ATTEMPTS} times in a row while growing trees, perhaps for lack of "
        "memory. Give each more, or see the workers' logs."
    )


@dataclass(frozen=True)
class _Job:
    """The work with its shared arguments, hidden from Dask's search for collections."""

    work: Callable[..., Any]
    shared: tuple[Any, ...]

    def __call__(self, team: Team, parts: list[Any]) -> Any:
        return self.work(team, parts, *self.shared)

    def as_teammate(self, rank: int, outbox: str, inbox: str, parts: list[Any]) -> Any:
        result = self(_Teammate(rank, Queue(outbox), Queue(inbox)), parts)
        return None if rank else result


def _attempt(job: _Job, parts: Held) -> Any:
    client = get_client()
    workers = sorted(worker_limits() or ())[: len(parts.parts)]
    assigned = [
        client.compute(parts.parts[rank :: len(workers)], workers=worker, allow_other_workers=True)
        for rank, worker in enumerate(workers)
    ]
    with ExitStack() as stack:
        stack.callback(client.cancel, assigned)
        queues = [Queue() for _ in range(1 + len(workers))]
        requests, *replies = queues
        for queue in queues:
            stack.callback(queue.close)
        calls: list[tuple[Any, ...]] = [(job.__call__, Team())]
        if len(workers) > 1:
            calls = [(job.as_teammate, i, requests.name, x.name) for i, x in enumerate(replies)]
        tasks = {
            worker: client.submit(*call, its_parts, workers=worker, pure=False)
            for worker, call, its_parts in zip(workers, calls, assigned, strict=True)
        }
        try:
            with _ticking(requests):
                _relay(tasks, requests, replies)
        except BaseException:
            _stop(tasks, replies)
            raise
        try:
            return tasks[workers[0]].result(timeout=5 * _RETURN)
        except TimeoutError:  # its worker died with the result, and no other may run the task
            raise _Lost from None


@contextmanager
def _ticking(queue: Queue) -> Iterator[None]:
    """Put None in the queue now and then. The scheduler would log each timeout as an error."""
    done = threading.Event()

    def tick() -> None:
        while not done.wait(_POLL):
            queue.put(None)

    ticker = threading.Thread(target=tick, daemon=True)
    ticker.start()
    try:
        yield
    finally:
        done.set()
        ticker.join()


def _relay(tasks: dict[str, Any], requests: Queue, replies: list[Queue]) -> None:
    """Send each task the values of all, step after step, until the tasks have ended."""
    step = 0
    values = {}
    heard = time.monotonic()
    while not all(task.status == "finished" for task in tasks.values()):
        if (request := requests.get()) is None:
            _check(tasks, time.monotonic() - heard)
            continue
        rank, its_step, value = request
        if its_step != step or rank in values:
            raise _Lost  # a worker came back at its old address, and began its task anew
        heard = time.monotonic()
        values[rank] = value
        if len(values) == len(tasks):
            for reply in replies:
                reply.put([values[rank] for rank in sorted(values)])
            step, values = step + 1, {}


def _check(tasks: dict[str, Any], silence: float) -> None:
    """Raise whatever keeps the tasks from ending."""
    failed = [task for task in tasks.values() if task.status in ("error", "cancelled")]
    if failed:
        time.sleep(_POLL)  # LightGBM may miss a lost worker before the scheduler does
    workers = get_client().scheduler_info(n_workers=-1)["workers"]
    if tasks.keys() - workers.keys():
        raise _Lost
    for task in failed:
        task.result()
    waiting = [worker for worker, task in tasks.items() if not task.done()]
    if silence > 5 * _RETURN and any(workers[each]["status"] == "paused" for each in waiting):
        raise InputError("A worker has paused for lack of memory. Give each more.")
    if silence > _SILENCE and len(tasks) > 1:
        raise InputError(
            f"Growing trees made no progress for {_SILENCE // 60} minutes. Check that the workers "
            "are free, and that they can reach each other on any port."
        )


def _stop(tasks: dict[str, Any], replies: list[Queue]) -> None:
    """End the tasks. LightGBM waits for a lost peer for ever, and only a restart ends that."""
    client = get_client()
    for reply in replies:
        reply.put(None)
    workers = client.scheduler_info(n_workers=-1)["workers"]
    alive = {worker: task for worker, task in tasks.items() if worker in workers}
    with suppress(TimeoutError):
        wait([task for task in alive.values() if not task.done()], timeout=_GRACE)
    processing = client.processing()
    stuck = [worker for worker, task in alive.items() if task.key in processing.get(worker, ())]
    client.cancel(list(tasks.values()))
    if not stuck or len(tasks) == 1:
        return
    if unguarded := [worker for worker in stuck if not workers[worker]["nanny"]]:
        raise InputError(
            f"Growing trees was cut off, and LightGBM still waits on the worker {unguarded[0]}, "
            "which has no nanny to restart it. Restart it, and fit again."
        )
    # Client.restart_workers would first wait for the task. A nanny replaces a worker that exits.
    client.run(os._exit, 1, workers=stuck, on_error="ignore")
    deadline = time.monotonic() + _RETURN
    while client.nthreads(stuck) and time.monotonic() < deadline:
        time.sleep(_POLL)
