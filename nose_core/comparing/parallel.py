"""Training runs in separate processes, since one small network keeps neither a GPU nor many cores busy."""

import pickle
import signal
import sys
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from multiprocessing import get_context
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Thread

import torch

from ..base.console import console, logger, print_error
from ..base.errors import NoseError, join_first_few, reporting_out_of_memory
from ..ops.plugins import load_plugins, loaded_plugins
from ..training.distributed import World, join_world
from ..training.interrupts import Interrupted, StopRequest, stop_requests
from ..training.run import Run

_POLL_SECONDS = 0.5
_EXIT_CODE_INTERRUPTED = 130


def train_in_parallel(runs: Sequence[Run], processes: int, world: World) -> None:
    """Train the runs in up to `processes` child processes at once, all on the device of `world`.

    Raises:
        NoseError: If a run failed. No more start after that, but those under way finish.
        Interrupted: If the user asked to stop, which makes each run under way save a checkpoint.
    """
    # Closing the write end asks the children to stop. On Windows, a signal would end them before they save.
    read_end, write_end = get_context("spawn").Pipe(duplex=False)
    with stop_requests() as stop, TemporaryDirectory() as scratch, read_end, write_end:
        pool = _RunPool(runs, processes, world, stop=stop, stop_pipe=read_end, scratch=Path(scratch))
        while pool.running or pool.can_start_next():
            if pool.can_start_next():
                pool.start_next()
                continue
            wait([process.sentinel for process in pool.running], timeout=_POLL_SECONDS)
            if stop.is_set:
                write_end.close()
            pool.collect_exited()
    if pool.failed_paths:
        raise NoseError(f"{join_first_few(pool.failed_paths)} did not finish; the same command tries again")
    if stop.is_set:
        raise Interrupted


class _RunPool:
    """The runs that are waiting, running in a child process, or have failed.

    Args:
        runs: The runs, in the order in which to start them.
        processes: The most runs to train at once.
        world: The parent's world, whose device the children share.
        stop: Whether the user has asked to stop.
        stop_pipe: The read end of a pipe. The children stop when its other end closes.
        scratch: A folder for the files that pass the runs to the children.
    """

    def __init__(
        self,
        runs: Sequence[Run],
        processes: int,
        world: World,
        *,
        stop: StopRequest,
        stop_pipe: Connection,
        scratch: Path,
    ) -> None:
        """Queue the runs, to be trained in at most `processes` child processes at once. None starts yet."""
        self.running: dict[BaseProcess, Run] = {}
        self.failed_paths: list[str] = []
        self._waiting = list(runs)
        self._processes = min(processes, len(runs))
        self._world = world
        self._stop = stop
        self._stop_pipe = stop_pipe
        self._scratch = scratch

    def can_start_next(self) -> bool:
        """Return whether a run is waiting and there is room for it. None starts after a failure or a stop."""
        if self.failed_paths or self._stop.is_set:
            return False
        return bool(self._waiting) and len(self.running) < self._processes

    def start_next(self) -> None:
        """Start the first waiting run in a child process, with its share of the workers and threads."""
        run = self._waiting.pop(0)
        threads = max(1, torch.get_num_threads() // self._processes)
        # The run goes in a file, since a pipe would hold up the next start until the child had read it all.
        run_file = self._scratch / str(len(self._waiting))
        run_file.write_bytes(pickle.dumps(replace(run, concurrent_runs=self._processes)))
        arguments = (run_file, loaded_plugins(), str(self._world.device), threads, self._stop_pipe)
        process = get_context("spawn").Process(target=_train_in_child, args=arguments)
        process.start()
        self.running[process] = run
        logger.info(f"Training {run.folder.path}.")

    def collect_exited(self) -> None:
        """Remove the processes that have exited, and note which of their runs failed."""
        for process, run in list(self.running.items()):
            if process.is_alive():
                continue
            del self.running[process]
            if run.folder.finished:
                logger.info(f"Finished {run.folder.path}; {len(self._waiting) + len(self.running)} to go.")
            elif not self._stop.is_set:
                self.failed_paths.append(str(run.folder.path))


def _train_in_child(
    run_file: Path, plugins: list[Path], device: str, threads: int, stop_pipe: Connection
) -> None:
    """Train one run in a child process, printing nothing but errors.

    Args:
        run_file: The file that holds the pickled `Run`. It is deleted once it is read.
        plugins: The --plugin files, which define ops that the run may use.
        device: The name of the device to train on.
        threads: The number of CPU threads for PyTorch.
        stop_pipe: The read end of a pipe. When the parent closes it, the run saves and stops.
    """
    Thread(target=_stop_when_closed, args=[stop_pipe], daemon=True).start()
    load_plugins(plugins)
    run: Run = pickle.loads(run_file.read_bytes())
    run_file.unlink()
    console().quiet = True
    torch.set_num_threads(threads)
    try:
        with reporting_out_of_memory(), join_world(device) as world:
            run.train(world, resume=True)
    except (Interrupted, KeyboardInterrupt):
        sys.exit(_EXIT_CODE_INTERRUPTED)
    except NoseError as error:
        print_error(f"{run.folder.path}: {error}")
        sys.exit(1)


def _stop_when_closed(stop_pipe: Connection) -> None:
    """Wait for the parent to close the pipe, and then ask this process to stop.

    The pipe also closes if the parent is killed, so no run is left going and no folder stays locked.
    """
    with suppress(EOFError, OSError):
        stop_pipe.recv_bytes()
    signal.raise_signal(signal.SIGTERM)
