"""Make all the steps for one partition a single task.

Dask places the step that reads a partition on any idle worker, since it depends on nothing. The
next step then fetches either the partition or the arrays that were kept for it, in every pass.
A single task runs where the kept arrays are, and reads the partition there.
"""

from typing import Any

from dask.core import get_deps
from dask.delayed import Delayed
from dask.highlevelgraph import HighLevelGraph
from dask.optimization import cull
from dask.task_spec import Task


def fused(parts: list[Any]) -> list[Any]:
    """The same delayed values, each with the steps that no other one needs."""
    layered = HighLevelGraph.merge(*(part.dask for part in parts))
    # Shuffles and annotations, such as the resources that a step needs, go by a task's own name.
    if any(layer.annotations for layer in layered.layers.values()):
        return parts
    graph, _ = cull(dict(layered), [part.key for part in parts])
    if any("shuffle" in str(key) or "p2p" in str(key) for key in graph):
        return parts
    needs, needed_by = get_deps(graph)
    for part in parts:
        own = {part.key}
        waiting = list(needs[part.key])
        while waiting:
            key = waiting.pop()
            if key not in own and isinstance(graph[key], Task) and needed_by[key] <= own:
                own.add(key)
                waiting += needs[key]
        task = Task.fuse(*map(graph.pop, own), key=part.key)
        # A copy, since Dask disregards where the inputs are of a task that is marked as reading.
        graph[part.key] = Task(part.key, task.func, *task.args, **task.kwargs)
    layer = f"fused-{parts[0].key}"
    shared = HighLevelGraph.from_collections(layer, graph)
    return [Delayed(part.key, shared, layer=layer) for part in parts]
