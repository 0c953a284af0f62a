"""A Dask cluster as the executor of a study."""

import contextlib
from collections.abc import Iterator
from concurrent.futures import Executor

from rootstar.errors import InputError, import_extra


@contextlib.contextmanager
def dask_executor(address: str, timeout: float = 10.0) -> Iterator[Executor]:
    """An executor on the running Dask scheduler at `address`, such as `tcp://127.0.0.1:8786`.

    Every worker needs the same version of rootstar. If one is lost, the others take over its replicates. `timeout` is
    how many seconds to wait for the scheduler, and then for its first worker.
    """
    distributed = import_extra("distributed", "dask")
    if not address.strip():
        raise InputError("The address of the Dask scheduler is empty. Give the one that `dask scheduler` prints.")
    try:
        client = distributed.Client(address, timeout=timeout, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f"No Dask scheduler answers at {address!r} ({error}). Give the address that `dask scheduler` prints."
        ) from None
    with client:
        try:
            client.wait_for_workers(1, timeout=timeout)
        except TimeoutError:
            raise InputError(
                f"The Dask scheduler at {address!r} has no workers. Start some with `dask worker {address}`."
            ) from None
        yield client.get_executor(pure=False)
