"""The training loop."""

import math
import time
from collections.abc import Iterable
from contextlib import closing
from datetime import timedelta
from threading import Event
from typing import Any

import torch
from torch import Tensor

from ..base.console import progress_bars, say
from ..base.devices import memory_format, move
from ..base.errors import NoseError
from ..base.rng import Stream, random_bits
from ..pipeline.augment import Augment
from ..recipe import Recipe
from ..run_folder.checkpoint import Progress, fill, read_checkpoint, save_checkpoint
from ..run_folder.folder import RunFolder
from ..task import Job, Order
from .batches import Epochs, load_batches, naming_dead_workers
from .distributed import World
from .interrupts import Interrupted, stop_requests
from .optimizer import Optimizer, learning_rate


class Trainer:
    """Each step is a pure function of the checkpointed state, so a run can stop and resume at any of them."""

    def __init__(self, recipe: Recipe, job: Job, folder: RunFolder, world: World) -> None:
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

        torch.manual_seed(recipe.seed)
        stored = folder.checkpoint_file.exists() or folder.previous_checkpoint_file.exists()
        self.model = job.build_model(fresh=not stored)
        self.model.to(world.device, memory_format=memory_format(world.device))  # type: ignore[call-overload]
        self.optimizer = Optimizer(self.model, recipe.train, world.device)
        self.progress = Progress(threads=torch.get_num_threads())
        self._bars = progress_bars()

    def fit(self, workers: int, checkpoint_every: float) -> None:
        self._resume()
        progress, world = self.progress, self.world
        self._wrapped = world.wrap(self.model)
        self._clock = self._saved_at = time.monotonic()
        if self.job.keep_on(world.device):
            say(f"The training images stay on {world.device}, and are augmented there.")
            workers = 0
        orders = self.epochs.orders(self.augment, progress.step, world.rank, world.size)
        batches = load_batches(
            self.job, self.augment, orders, workers, pin_memory=world.device.type == "cuda"
        )
        with naming_dead_workers(), self._bars as bars, stop_requests() as stop, closing(batches):
            whole_run = bars.add_task("run", total=self.epochs.steps, completed=progress.step)
            for epoch in range(len(progress.history), self.epochs.count):
                steps = range(progress.step - epoch * self.epochs.steps_each, self.epochs.steps_each)
                bar = bars.add_task("", total=steps.stop, completed=steps.start)
                self.model.train()
                for step in steps:
                    loss = self._train_step(*next(batches))
                    title = f"epoch {epoch + 1} ({self.augment.stage(epoch, step).name}), loss {loss:.3f}"
                    bars.update(bar, advance=1, description=title)
                    bars.advance(whole_run)
                    self._stop_if_asked(stop)
                    if time.monotonic() - self._saved_at >= checkpoint_every:
                        self._save()
                bars.remove_task(bar)
                # Counted back from the end, so that the last epoch is always tested.
                due = (self.epochs.count - 1 - epoch) % self.test_every == 0
                self._finish_epoch(epoch, self._test(stop) if due else {})

    def _resume(self) -> None:
        if (file := self.folder.checkpoint_file).exists():
            weights, moments, self.progress = read_checkpoint(file)
            fill(file, self.model, weights)
            try:
                self.optimizer.restore(moments, self.progress.scaler)
            except (ValueError, LookupError, TypeError, RuntimeError):
                raise NoseError(f"{file}: not a checkpoint of this run") from None
            say(f"Resuming after step {self.progress.step} of {self.epochs.steps}.")
            self._write_metrics()
        torch.set_num_threads(self.progress.threads)

    def _train_step(self, order: Order, batch: dict[str, Tensor] | NoseError) -> float:
        progress, world = self.progress, self.world
        torch.manual_seed(int(random_bits(self.recipe.seed, Stream.NETWORK, world.rank, progress.step)[0]))
        with world.failing_together():
            if isinstance(batch, NoseError):
                raise batch
            batch = {name: move(tensor, world.device) for name, tensor in batch.items()}
            batch = self.job.on_device(batch, order, self.augment)
        with self.optimizer.autocast():
            losses = self.job.losses(self._wrapped, batch)
        terms = torch.stack(list(losses.values()))
        self.optimizer.step(terms.sum(), learning_rate(self.recipe.train, progress.step, self.epochs.steps))

        values = world.mean(terms.tolist())
        self._require_finite("the loss", values)
        for name, value in zip(losses, values, strict=True):
            progress.loss_sums[name] = progress.loss_sums.get(name, 0) + value
        progress.step += 1
        return sum(values)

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
        return job.score([results[index] for index in range(job.test_size)])

    def _finish_epoch(self, epoch: int, metrics: dict[str, float]) -> None:
        progress, epochs = self.progress, self.epochs
        self._require_finite("a validation metric", metrics.values())
        losses = {f"loss_{name}": total / epochs.steps_each for name, total in progress.loss_sums.items()}
        stage, loss = self.augment.stage(epoch, epochs.steps_each - 1).name, sum(losses.values())
        progress.history.append(
            {"epoch": epoch, "stage": stage, "loss": loss, **losses, **metrics}
            | {"learning_rate": learning_rate(self.recipe.train, progress.step - 1, epochs.steps)}
            | {"seconds": round(self._elapsed(), 1)}
        )
        progress.loss_sums, progress.metrics = {}, metrics
        if self.world.is_first:
            with torch.no_grad():
                self.job.after_epoch(self.model.eval(), epoch, self.folder.path)
        self._save()
        self._write_metrics()
        left = timedelta(seconds=round(progress.seconds / (epoch + 1) * (epochs.count - epoch - 1)))
        figures = "  ".join(f"{name} {value:.3f}" for name, value in {"loss": loss, **metrics}.items())
        say(f"epoch {epoch + 1}/{epochs.count} ({stage})  {figures}  {left} left")

    def _require_finite(self, what: str, values: Iterable[float]) -> None:
        if not all(map(math.isfinite, values)):
            raise NoseError(
                f"training diverged: {what} is not finite after {self.progress.step} steps, so nothing more "
                "was saved. Start a new run with a lower train.learning_rate"
            )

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
        sums = [weights.sum(dtype=torch.float32) for weights in self.model.state_dict().values()]
        self._require_finite("a weight", torch.stack(sums).tolist())
        self._elapsed()
        if self.world.is_first:
            moments, self.progress.scaler = self.optimizer.state()
            try:
                save_checkpoint(self.folder, self.model, moments, self.progress)
            except NoseError as error:
                raise NoseError(f"{error}. Once that is fixed, {self.folder.how_to_resume()}") from None
        self._saved_at = time.monotonic()

    def _write_metrics(self) -> None:
        if self.world.is_first:
            self.folder.write_history(self.progress.history)
