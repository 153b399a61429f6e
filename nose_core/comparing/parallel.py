"""Runs in processes of their own, since one small network keeps neither a GPU nor many cores busy."""

import pickle
import signal
import sys
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from multiprocessing import get_context
from multiprocessing.connection import Connection, wait
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Thread
from typing import Any

import torch

from ..base.console import complain, console, logger
from ..base.errors import NoseError, some_of
from ..ops.plugins import load_plugins, loaded_plugins
from ..training.distributed import World, join_world
from ..training.interrupts import Interrupted, stop_requests
from ..training.run import Run


def train_in_parallel(runs: Sequence[Run], jobs: int, world: World) -> None:
    """After a failure no more start, and those under way finish. A request to stop makes them all save."""
    jobs = min(jobs, len(runs))
    threads = max(1, torch.get_num_threads() // jobs)
    waiting, going, failed = list(runs), dict[Any, Run](), list[str]()
    # Closing this asks them to stop. A signal would not do: on Windows it ends a process before it can save.
    their_end, keep_going = get_context("spawn").Pipe(duplex=False)
    with stop_requests() as stop, TemporaryDirectory() as scratch, their_end, keep_going:
        while going or (waiting and not failed and not stop.is_set()):
            if waiting and len(going) < jobs and not failed and not stop.is_set():
                run, file = waiting.pop(0), Path(scratch, str(len(waiting)))
                # By a file, since a pipe would hold up the next start until this process had read it all.
                file.write_bytes(pickle.dumps(replace(run, workers=run.workers_among(world, jobs))))
                work = file, loaded_plugins(), str(world.device), threads, their_end
                process = get_context("spawn").Process(target=_train, args=work)
                process.start()
                going[process] = run
                logger.info(f"Training {run.folder.path}.")
                continue
            wait([process.sentinel for process in going], timeout=0.5)
            if stop.is_set():
                keep_going.close()
            for process, run in list(going.items()):
                if process.is_alive():
                    continue
                del going[process]
                if run.folder.finished:
                    logger.info(f"Finished {run.folder.path}; {len(waiting) + len(going)} to go.")
                elif not stop.is_set():
                    failed.append(str(run.folder.path))
    if failed:
        raise NoseError(f"{some_of(failed)} did not finish; the same command tries again")
    if stop.is_set():
        raise Interrupted


def _train(file: Path, plugins: list[Path], device: str, threads: int, keep_going: Connection) -> None:
    Thread(target=_stop_once_closed, args=[keep_going], daemon=True).start()
    load_plugins(plugins)
    run: Run = pickle.loads(file.read_bytes())
    file.unlink()
    console().quiet = True
    torch.set_num_threads(threads)
    try:
        with join_world(device) as world:
            run.train(world, resume=True)
    except (Interrupted, KeyboardInterrupt):
        sys.exit(130)
    except NoseError as error:
        complain(f"{run.folder.path}: {error}")
        sys.exit(1)


def _stop_once_closed(keep_going: Connection) -> None:
    """It also closes if the comparison is killed, which so leaves no run going and no folder locked."""
    with suppress(EOFError, OSError):
        keep_going.recv_bytes()
    signal.raise_signal(signal.SIGTERM)
