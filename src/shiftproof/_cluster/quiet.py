"""Keep local workers off standard output, which is for results."""

import os
from typing import Any

from distributed import WorkerPlugin


class QuietOutput(WorkerPlugin):
    """LightGBM prints a line each time it waits for its peers, whatever its verbosity."""

    def setup(self, worker: Any) -> None:
        nowhere = os.open(os.devnull, os.O_WRONLY)
        os.dup2(nowhere, 1)
        os.close(nowhere)
