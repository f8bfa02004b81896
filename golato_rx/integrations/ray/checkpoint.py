"""One checkpoint for all workers. An actor on the caller's machine has the file, so they need no shared disk."""

import os
import threading
import time
from typing import Any

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from golato_rx.extraction.checkpoint import Checkpoint
from golato_rx.values.errors import OptionsError

_LONGEST_HOLD = 1.0  # Seconds. The actor lives as long as its dataset, and must not keep the file from a rerun.


def on_this_machine() -> NodeAffinitySchedulingStrategy:
    """Give the scheduling strategy that puts an actor on the caller's machine."""
    return NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), soft=False)


class RemoteCheckpoint(Checkpoint):
    """A `Checkpoint` whose statements run in that actor. It can be pickled, and used again after `close`."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        checked = _open(path)
        checked.close()
        self.name, self.has_version_1 = checked.name, False
        actor_class: Any = ray.remote(_CheckpointActor)
        self._actor = actor_class.options(num_cpus=0, scheduling_strategy=on_this_machine()).remote(self.name)

    def execute(self, statement: str, *values: object) -> list[Any]:
        rows: list[Any] = ray.get(self._actor.execute.remote(statement, *values))
        return rows

    def close(self) -> None:
        ray.get(self._actor.close.remote())


class _CheckpointActor:
    """Opens the file when a statement comes, and closes it a moment later."""

    def __init__(self, path: str) -> None:
        self._path = path
        self._lock = threading.Lock()
        self._checkpoint: Checkpoint | None = None

    def execute(self, statement: str, *values: object) -> list[Any]:
        with self._lock:
            if self._checkpoint is None:
                self._checkpoint = _open(self._path)
                threading.Timer(_LONGEST_HOLD, self.close).start()
            return self._checkpoint.execute(statement, *values)

    def close(self) -> None:
        with self._lock:
            checkpoint, self._checkpoint = self._checkpoint, None
            if checkpoint is not None:
                checkpoint.close()


def _open(path: str | os.PathLike[str]) -> Checkpoint:
    """Open the file, with a second try, since the actor of a job that has just failed may still have it."""
    try:
        return Checkpoint(path)
    except OptionsError:
        time.sleep(2 * _LONGEST_HOLD)
        return Checkpoint(path)
