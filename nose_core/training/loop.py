"""The training loop."""

import math
import time
from collections.abc import Generator
from contextlib import closing
from datetime import timedelta
from threading import Event
from typing import Any

import torch
from torch import Tensor, nn

from ..base.console import logger, progress_bars
from ..base.devices import memory_format, move
from ..base.errors import NoseError
from ..base.rng import Stream, random_bits
from ..pipeline.augment import Augment
from ..plan.course import Course
from ..recipe import Recipe
from ..run_folder.checkpoint import Progress, fill, read_checkpoint, save_checkpoint
from ..run_folder.folder import RunFolder
from ..task import Job, Order
from .batches import Epochs, load_batches
from .deadline import Deadline
from .distributed import World
from .interrupts import Interrupted, stop_requests
from .losses import Losses, require_finite
from .optimizer import Optimizer, learning_rate
from .steering import Steering
from .tensorboard import Board


class Trainer:
    """Each step is a pure function of the checkpointed state, so a run can stop and resume at any of them."""

    def __init__(self, recipe: Recipe, job: Job, model: nn.Module, folder: RunFolder, world: World) -> None:
        self.recipe, self.job, self.folder, self.world = recipe, job, folder, world
        repeats = max(1, math.ceil(recipe.train.min_epoch_size / job.train_size))
        train, samples = recipe.train, job.train_size * repeats
        if min(train.batch_size, samples) < (smallest := min(2 * world.size, max(samples, world.size))):
            raise NoseError(f"batch norm needs two images in each process; raise --batch-size to {smallest}")
        self.epochs = Epochs(train.epochs, samples, train.batch_size, recipe.seed, smallest)
        # A pass costs about a third of training on an image, so this holds testing to a tenth of the run.
        spacing = round(3 * job.test_size * job.test_passes / self.epochs.samples)
        self.test_every = recipe.train.test_every or max(1, spacing)
        self.augment = Augment(recipe, steps_per_epoch=self.epochs.steps_each)
        self.course = Course(self.augment.timeline, self.epochs.steps_each)

        self.model = model.to(world.device, memory_format=memory_format(world.device))  # type: ignore[call-overload]
        self.optimizer = Optimizer(self.model, recipe.train, world.device)
        self.progress = Progress(threads=torch.get_num_threads())
        self.last_results: list[Any] | None = None  # of the latest test
        self.board: Board | None = None
        self._bars, self._losses = progress_bars(), Losses(world)

    def fit(self, workers: int, checkpoint_every: float, deadline: Deadline | None) -> None:
        self._resume()
        progress, steering = self.progress, Steering(self.course, self.folder, self.world, deadline)
        if deadline:
            deadline.spend(progress.seconds)
        self._clock = self._saved_at = time.monotonic()
        batches = self.batches(workers)
        with self._bars as bars, stop_requests() as stop, closing(batches):
            whole_run = bars.add_task("run", total=self.epochs.steps, completed=progress.step)
            while (epoch := len(progress.history)) < self.epochs.count:
                bar = bars.add_task("", total=self.epochs.steps_in(epoch))
                self.model.train()
                while (step := progress.step - epoch * self.epochs.steps_each) < self.epochs.steps_in(epoch):
                    if steering.turned(progress.step):
                        self._follow_course()
                    self.train_step(*next(batches))
                    stage = self.augment.stage(epoch, step).name
                    title = f"epoch {epoch + 1} ({stage}), loss {self._losses.latest:.3f}"
                    bars.update(bar, completed=step + 1, total=self.epochs.steps_in(epoch), description=title)
                    bars.update(whole_run, advance=1, total=self.epochs.steps)
                    self._stop_if_asked(stop)
                    if self.world.any(time.monotonic() - self._saved_at >= checkpoint_every):
                        self._save()
                bars.remove_task(bar)
                self.catch_up()
                # Counted back from the end, so that the last epoch is always tested.
                due = (self.epochs.count - 1 - epoch) % self.test_every == 0
                self._finish_epoch(epoch, self._test(stop) if due else {})

    def batches(self, workers: int) -> Generator[tuple[Order, dict[str, Tensor] | NoseError], None, None]:
        """From the current step on. After a turn, those that the workers have made ahead are dropped."""
        world = self.world
        if self.job.keep_on(world.device):
            logger.info(f"The training images stay on {world.device}, and are augmented there.")
            workers = 0
        while (epochs := self.epochs).steps > self.progress.step:
            orders = epochs.orders(self.augment, self.progress.step, world.rank, world.size)
            pinned = world.device.type == "cuda"
            with closing(load_batches(self.job, self.augment, orders, workers, pin_memory=pinned)) as batches:
                for batch in batches:
                    yield batch
                    if self.epochs is not epochs:
                        break

    def train_step(self, order: Order, batch: dict[str, Tensor] | NoseError) -> None:
        progress, world = self.progress, self.world
        torch.manual_seed(int(random_bits(self.recipe.seed, Stream.NETWORK, world.rank, progress.step)[0]))
        with world.failing_together():
            if isinstance(batch, NoseError):
                raise batch
            batch = {name: move(tensor, world.device) for name, tensor in batch.items()}
            batch = self.job.on_device(batch, order, self.augment)
        with self.optimizer.autocast():
            losses = self.job.losses(world.wrap(self.model), batch)
        terms = torch.stack(list(losses.values()))
        self.optimizer.step(terms.sum(), self._learning_rate(progress.step))
        self._losses.add(list(losses), terms, progress)

    def catch_up(self) -> None:
        """Wait for the device to finish the steps so far."""
        self._losses.read(self.progress)

    def _learning_rate(self, step: int) -> float:
        return learning_rate(self.recipe.train, self.course.position(step), self.course.planned_steps)

    def _follow_course(self) -> None:
        self.epochs, self.augment.timeline = self.epochs.ending_after(self.course.steps), self.course.timeline

    def _resume(self) -> None:
        for turn in self.folder.turns(self.course.steps):
            self.course.take(turn)
            self._follow_course()
        if (file := self.folder.checkpoint_file).exists():
            weights, moments, self.progress = read_checkpoint(file)
            fill(file, self.model, weights)
            try:
                self.optimizer.restore(moments, self.progress.scaler)
            except (ValueError, LookupError, TypeError, RuntimeError):
                raise NoseError(f"{file}: not a checkpoint of this run") from None
            if self.progress.turns > len(self.course.turns):
                raise NoseError(f"{self.folder.turns_file}: missing or damaged; copy the run again")
            logger.info(f"Resuming after step {self.progress.step} of {self.epochs.steps}.")
            self._write_metrics()
        torch.set_num_threads(self.progress.threads)

    def _test(self, stop: Event) -> dict[str, float]:
        """Each process takes its share of the validation set, so every sample counts exactly once."""
        job, world = self.job, self.world
        world.share_buffers(self.model)
        self.model.eval()
        mine = range(world.rank, job.test_size, world.size)
        results: dict[int, Any] = {}
        bar = self._bars.add_task("testing", total=len(mine))
        for start in range(0, len(mine), job.test_batch_size):
            if stop.is_set():
                break
            indices = mine[start : start + job.test_batch_size]
            with torch.no_grad():
                results.update(zip(indices, job.test(self.model, indices), strict=True))
            self._bars.advance(bar, len(indices))
        self._bars.remove_task(bar)
        self._stop_if_asked(stop)
        for share in world.gather(results):
            results.update(share)
        self.last_results = [results[index] for index in range(job.test_size)]
        return job.score(self.last_results)

    def _finish_epoch(self, epoch: int, metrics: dict[str, float]) -> None:
        progress, epochs, steps = self.progress, self.epochs, self.epochs.steps_in(epoch)
        require_finite("a validation metric", metrics.values(), progress.step)
        losses = {f"loss_{name}": total / steps for name, total in progress.loss_sums.items()}
        stage, loss = self.augment.stage(epoch, steps - 1).name, sum(losses.values())
        progress.history.append(
            {"epoch": epoch, "stage": stage, "loss": loss, **losses, **metrics}
            | {"learning_rate": self._learning_rate(progress.step - 1)}
            | {"seconds": round(self._elapsed(), 1)}
        )
        progress.loss_sums, progress.metrics = {}, metrics
        if self.world.is_first:
            with torch.no_grad():
                self.job.after_epoch(self.model.eval(), epoch, self.folder.path)
        self._save()
        self._write_metrics()
        left = timedelta(seconds=round(progress.seconds / progress.step * (epochs.steps - progress.step)))
        figures = "  ".join(f"{name} {value:.3f}" for name, value in {"loss": loss, **metrics}.items())
        logger.info(f"epoch {epoch + 1}/{epochs.count} ({stage})  {figures}  {left} left")

    def _stop_if_asked(self, stop: Event) -> None:
        if self.world.any(stop.is_set()):
            self._save()
            raise Interrupted

    def _elapsed(self) -> float:
        """Training time so far, over every resume."""
        before, self._clock = self._clock, time.monotonic()
        self.progress.seconds += self._clock - before
        return self.progress.seconds

    def _save(self) -> None:
        self.catch_up()
        sums = [weights.sum(dtype=torch.float32) for weights in self.model.state_dict().values()]
        require_finite("a weight", torch.stack(sums).tolist(), self.progress.step)
        self._elapsed()
        if self.world.is_first:
            moments, self.progress.scaler = self.optimizer.state()
            self.progress.turns = len(self.course.turns)
            try:
                save_checkpoint(self.folder, self.model, moments, self.progress)
            except NoseError as error:
                raise NoseError(f"{error}. Once that is fixed, {self.folder.how_to_resume()}") from None
        self._saved_at = time.monotonic()

    def _write_metrics(self) -> None:
        if self.world.is_first:
            self.folder.write_history(self.progress.history)
            if self.board:
                self.board.show(self.progress.history)
