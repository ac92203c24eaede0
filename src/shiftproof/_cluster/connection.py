"""Connecting to a Dask cluster. This module can be imported without Dask."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from .._errors import InputError, import_extra
from .._spelling import option

# By default a local cluster gives up on a worker after 15 s, before a busy machine restarts it.
PATIENT = {"distributed.deploy.lost-worker-timeout": "5 minutes"}


@contextmanager
def connect(address: str) -> Iterator[None]:
    """Make a cluster Dask's default for the block."""
    distributed = import_extra("distributed", extra="dask")
    with ExitStack() as stack:
        target = address
        if address == "local":
            import dask

            stack.enter_context(dask.config.set(PATIENT))
            # Dask serves HTTP even without a dashboard, by default on every interface.
            cluster = distributed.LocalCluster(
                host="127.0.0.1",
                threads_per_worker=1,
                dashboard_address=None,
                scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
                silence_logs=logging.CRITICAL,
            )
            target = stack.enter_context(cluster)
        try:
            stack.enter_context(distributed.Client(target))
        except (OSError, ValueError) as error:
            raise InputError(
                f"{option('scheduler', address)} cannot be reached ({error}). Pass an address "
                "such as tcp://host:8786, or local."
            ) from error
        try:
            yield
        except distributed.KilledWorker as error:
            raise InputError(
                "Workers died repeatedly on one task, probably for lack of memory. "
                "Give each more, or drop wide columns."
            ) from error
