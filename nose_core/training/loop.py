"""The training loop."""

import math
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, nullcontext
from datetime import timedelta
from typing import NoReturn

import torch
from torch import nn

from ..augment import Augment
from ..base.console import logger, progress_bars
from ..base.devices import memory_format, move
from ..base.errors import NoseError
from ..base.files import FileInUseError
from ..base.rng import Stream, random_bits
from ..plan.adjustable import AdjustableSchedule
from ..recipe import Recipe
from ..run_folder.checkpoint import Progress, load_into_model, read_checkpoint, save_checkpoint
from ..run_folder.folder import RunFolder
from ..task import Job, Order
from ..task.job import TestResult
from .batches import Batches, Epochs, JobBatch, load_batches
from .deadline import Deadline
from .distributed import World
from .end_controller import EndController
from .gradients import GradientAccumulator
from .interrupts import Interrupted, StopRequest, stop_requests
from .losses import LossBuffer, require_finite
from .optimizer import Optimizer, learning_rate
from .tensorboard import TensorBoardLog
from .validation import test_in_batches

# Testing an image costs about a third of training on it, so this holds testing to a tenth of the run.
_IMAGES_TRAINED_FOR_EACH_TESTED = 3


class Trainer:
    """Trains a job's model, tests it, and keeps its checkpoint.

    Each step is a pure function of the checkpointed state, so a run can stop and resume at any of them.
    """

    def __init__(self, recipe: Recipe, job: Job, model: nn.Module, folder: RunFolder, world: World) -> None:
        """Plan the epochs and the augmentation, move the model to the device, and build its optimiser.

        Args:
            recipe: The run's settings.
            job: The task on its dataset, which supplies the batches, the losses and the metrics.
            model: The network to train.
            folder: The run's folder, for its checkpoint and its metrics.
            world: This process's device, and its peers under `torchrun`.
        """
        self.recipe = recipe
        self.job = job
        self.folder = folder
        self.world = world
        self.epochs = _plan_epochs(recipe, job.train_size, world.size)
        # Unless the recipe says how often to test, space the tests so that they take a small part of the run.
        testing_cost = _IMAGES_TRAINED_FOR_EACH_TESTED * job.test_size * job.test_passes
        self.test_every = recipe.train.test_every or max(1, round(testing_cost / self.epochs.samples))
        self.augment = Augment(recipe, steps_per_epoch=self.epochs.steps_each)
        self.schedule = AdjustableSchedule(self.augment.timeline, self.epochs.steps_each)

        self.model = model.to(world.device, memory_format=memory_format(world.device))  # type: ignore[call-overload]
        self.optimizer = Optimizer(self.model, recipe.train, world.device)
        self.progress = Progress(threads=torch.get_num_threads())
        self.last_results: list[TestResult] | None = None  # for each validation sample, in the latest test
        self.board: TensorBoardLog | None = None
        self._bars = progress_bars()
        self._losses = LossBuffer(world)
        self._gradients = GradientAccumulator(job, self.model, self.optimizer, world)

    def fit(self, workers: int, checkpoint_every: float, deadline: Deadline | None) -> None:
        """Train from the checkpoint, if there is one, to the end of the run, testing after some epochs.

        Args:
            workers: The number of loader workers.
            checkpoint_every: The seconds between checkpoints within an epoch. Each epoch also ends in one.
            deadline: The time limit of --time, if any, to meet which the run is shortened or lengthened.

        Raises:
            Interrupted: If the user asked the run to stop. It has saved a checkpoint.
        """
        self._resume()
        progress = self.progress
        controller = EndController(self.schedule, self.folder, self.world, deadline)
        if deadline:
            deadline.count_earlier_seconds(progress.seconds)
        self._checkpoint_every = checkpoint_every
        self._timed_until = self._saved_at = time.monotonic()
        batches = self.batches(workers)
        with self._bars as bars, stop_requests() as stop, closing(batches):
            run_bar = bars.add_task("run", total=self.epochs.steps, completed=progress.step)
            # The run's end may move at any step, and `self.epochs` with it.
            while len(progress.history) < self.epochs.count:
                epoch = len(progress.history)
                first_step = epoch * self.epochs.steps_each
                epoch_bar = bars.add_task("", total=self.epochs.steps_in(epoch))
                self.model.train()
                while progress.step < first_step + self.epochs.steps_in(epoch):
                    step = progress.step - first_step
                    self.train_step(self._next_batch(batches, stop, controller))
                    stage = self.augment.stage(epoch, step).name
                    title = f"epoch {epoch + 1} ({stage}), loss {self._losses.latest:.3f}"
                    bars.update(
                        epoch_bar, completed=step + 1, total=self.epochs.steps_in(epoch), description=title
                    )
                    bars.update(run_bar, advance=1, total=self.epochs.steps)
                bars.remove_task(epoch_bar)
                self.catch_up()
                # Counted back from the end, so that the last epoch is always tested.
                epochs_left = self.epochs.count - 1 - epoch
                is_due = epochs_left % self.test_every == 0
                metrics = self._test(stop, is_last=epochs_left == 0) if is_due else {}
                self._finish_epoch(epoch, metrics)

    def batches(self, workers: int) -> Batches:
        """Yield the arguments of `to_device` for each step from the current one on, using this many workers.

        If the run's length changes, loading starts again, as the batches that were read ahead may have been
        augmented for the wrong stage.
        """
        world = self.world
        pinned = world.device.type == "cuda"
        while self.progress.step < self.epochs.steps:
            epochs = self.epochs
            orders = epochs.orders(self.augment, self.progress.step, world.rank, world.size)
            with closing(load_batches(self.job, self.augment, orders, workers, pin_memory=pinned)) as batches:
                for batch in batches:
                    yield batch
                    if self.epochs is not epochs:
                        break

    def to_device(self, order: Order, batch: JobBatch | NoseError) -> JobBatch:
        """Move a loaded batch to the device, and finish it there.

        Args:
            order: The batch's epoch, step and sample indices, and the augmentations drawn for each sample.
            batch: The loaded tensors by name; or the error that loading them raised, which is raised again.
        """
        if isinstance(batch, NoseError):
            raise batch
        batch = {name: move(tensor, self.world.device) for name, tensor in batch.items()}
        return self.job.on_device(batch, order, self.augment)

    def train_step(self, batch: JobBatch) -> None:
        """Take one step of the optimiser, on a batch from `to_device`."""
        progress = self.progress
        [seed] = random_bits(self.recipe.seed, Stream.NETWORK, self.world.rank, progress.step)
        losses = self._gradients.compute(batch, int(seed))
        self.optimizer.step(self._learning_rate(progress.step))
        self._losses.add(losses, progress)

    def catch_up(self) -> None:
        """Wait for the device to finish the steps so far, and add their losses to the epoch's sums."""
        self._losses.read(self.progress)

    def _next_batch(
        self, batches: Batches, stop: StopRequest, controller: EndController | None = None
    ) -> JobBatch:
        """Return the next batch on the device, after doing whatever any process needs done between steps.

        That is to stop, to report an error, to save a checkpoint, or to move the run's end as `controller`
        proposes. The processes agree on all four in one exchange, since each exchange makes them wait.
        """
        change = controller.propose_change(self.progress.step) if controller else None
        batch = None
        error = None
        try:
            loaded = stop.wait_for(lambda: next(batches))
            batch = self.to_device(*loaded) if loaded else None
        except NoseError as raised:
            error = raised

        is_time_to_save = time.monotonic() - self._saved_at >= self._checkpoint_every
        needs = [stop.is_set, error is not None, is_time_to_save, change is not None]
        must_stop, must_fail, must_save, must_move_end = self.world.any_of_each(needs)
        if must_stop:
            self._stop()
        if must_fail:
            self.world.fail_together(error)
        if must_save:
            with _warn_if_file_in_use():
                self._save()
        if must_move_end and controller:
            controller.move_end(change)
            self._follow_schedule()
            return self._next_batch(batches, stop)  # This one may have been augmented for another stage.
        assert batch is not None
        return batch

    def _learning_rate(self, step: int) -> float:
        """Return the learning rate at this step, counted over the whole run.

        If the run's length has changed, the rest of the planned curve is fitted into the steps that remain.
        """
        return learning_rate(self.recipe.train, self.schedule.planned_step(step), self.schedule.planned_steps)

    def _follow_schedule(self) -> None:
        """Update the number of epochs and the augmentation stages' lengths, once the run's end moves."""
        self.epochs = self.epochs.ending_after(self.schedule.steps)
        self.augment.timeline = self.schedule.timeline

    def _resume(self) -> None:
        """Load the weights, the optimiser and the progress from the checkpoint, if there is one.

        First repeat any stored changes to the run's length, which --time and `nose finish` make.
        """
        for change in self.folder.turns(self.schedule.steps):
            self.schedule.move_end(change)
            self._follow_schedule()
        file = self.folder.checkpoint_file
        if file.exists():
            weights, moments, self.progress = read_checkpoint(file)
            load_into_model(file, self.model, weights)
            try:
                self.optimizer.restore(moments, self.progress.scaler)
            except (ValueError, LookupError, TypeError, RuntimeError):
                raise NoseError(f"{file}: not a checkpoint of this run") from None
            if self.progress.turns > len(self.schedule.end_changes):
                raise NoseError(f"{self.folder.turns_file}: missing or damaged; copy the run again")
            logger.info(f"Resuming after step {self.progress.step} of {self.epochs.steps}.")
            self._write_metrics()
        torch.set_num_threads(self.progress.threads)

    def _test(self, stop: StopRequest, *, is_last: bool) -> dict[str, float]:
        """Test the model on the validation set, and return the metrics by name.

        Each process tests its own share of the samples. If `stop` is set meanwhile, as it is by Ctrl-C, this
        saves a checkpoint and raises `Interrupted`.
        """
        job = self.job
        world = self.world
        world.share_buffers(self.model)
        self.optimizer.zero_grad()  # Free the gradients' memory for the test.
        # The run's results come from the last test, and must be those that `nose eval` gives.
        dtype = torch.float32 if is_last or world.device.type == "cpu" else self.optimizer.dtype
        results: dict[int, TestResult] = {}
        bar = self._bars.add_task("testing", total=math.ceil(job.test_size / world.size))
        for batch_results in test_in_batches(job, self.model.eval(), world, dtype, stop):
            results.update(batch_results)
            self._bars.advance(bar, len(batch_results))
        self._bars.remove_task(bar)
        if world.any(stop.is_set):
            self._stop()
        for share in world.gather(results):
            results.update(share)
        self.last_results = [results[index] for index in range(job.test_size)]
        return job.score(self.last_results)

    def _finish_epoch(self, epoch: int, metrics: dict[str, float]) -> None:
        """Add the epoch's mean losses and its metrics to the history, save a checkpoint, and log a line.

        `epoch` counts from 0, and `metrics` is empty if the model was not tested after it.
        """
        progress = self.progress
        require_finite("a validation metric", metrics.values(), progress.step)
        steps = self.epochs.steps_in(epoch)
        losses = {f"loss_{name}": total / steps for name, total in progress.loss_sums.items()}
        loss = sum(losses.values())
        stage = self.augment.stage(epoch, steps - 1).name
        progress.history.append(
            {
                "epoch": epoch,
                "stage": stage,
                "loss": loss,
                **losses,
                **metrics,
                "learning_rate": self._learning_rate(progress.step - 1),
                "seconds": round(self._update_training_time(), 1),
            }
        )
        progress.loss_sums = {}
        progress.metrics = metrics
        is_last = epoch + 1 == self.epochs.count
        writing = nullcontext if is_last else _warn_if_file_in_use
        if self.world.is_first:
            with writing(), torch.no_grad():
                self.job.after_epoch(self.model.eval(), epoch, self.folder.path)
        with writing():
            self._save()
        with writing():
            self._write_metrics()

        seconds_left = progress.seconds / progress.step * (self.epochs.steps - progress.step)
        values = "  ".join(f"{name} {value:.3f}" for name, value in {"loss": loss, **metrics}.items())
        left = timedelta(seconds=round(seconds_left))
        logger.info(f"epoch {epoch + 1}/{self.epochs.count} ({stage})  {values}  {left} left")

    def _stop(self) -> NoReturn:
        """Save a checkpoint, and raise `Interrupted`."""
        self._save()
        raise Interrupted

    def _update_training_time(self) -> float:
        """Add the time since the last call to the run's total seconds of training, and return that total."""
        now = time.monotonic()
        self.progress.seconds += now - self._timed_until
        self._timed_until = now
        return self.progress.seconds

    def _save(self) -> None:
        """Write the checkpoint, from the first process. Raise instead if any weight is NaN or infinite."""
        self.catch_up()
        sums = [weights.sum(dtype=torch.float32) for weights in self.model.state_dict().values()]
        require_finite("a weight", torch.stack(sums).tolist(), self.progress.step)
        self._update_training_time()
        self._saved_at = time.monotonic()  # Even a failed save is not tried again at the very next step.
        if self.world.is_first:
            moments, self.progress.scaler = self.optimizer.state()
            self.progress.turns = len(self.schedule.end_changes)
            try:
                save_checkpoint(self.folder, self.model, moments, self.progress)
            except NoseError as error:
                error.args = (f"{error}. Once that is fixed, {self.folder.how_to_resume()}",)
                raise
        self._saved_at = time.monotonic()

    def _write_metrics(self) -> None:
        """Write each epoch's losses and metrics to metrics.jsonl and any TensorBoard log, on rank 0."""
        if self.world.is_first:
            self.folder.write_history(self.progress.history)
            if self.board:
                self.board.write_new_epochs(self.progress.history)


@contextmanager
def _warn_if_file_in_use() -> Iterator[None]:
    """Log a warning, instead of raising, if the block cannot replace a file that another program has open.

    Use it only for files that the run will write again later.
    """
    try:
        yield
    except FileInUseError as error:
        logger.warning(f"warning: {error.path} is open in another program, so it was not updated this time")


def _plan_epochs(recipe: Recipe, train_size: int, processes: int) -> Epochs:
    """Divide the run into epochs and batches. A small dataset is repeated within each epoch.

    Args:
        recipe: The run's settings.
        train_size: The number of training images.
        processes: The number of processes that share each batch.
    """
    train = recipe.train
    samples = train_size * max(1, math.ceil(train.min_epoch_size / train_size))
    # Batch norm needs two images in each process. A dataset too small for that must still give each one.
    smallest_batch = min(2 * processes, max(samples, processes))
    if min(train.batch_size, samples) < smallest_batch:
        raise NoseError(
            f"batch norm needs two images in each process; raise --batch-size to {smallest_batch}"
        )
    return Epochs(train.epochs, samples, train.batch_size, recipe.seed, smallest_batch)
