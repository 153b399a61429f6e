import cv2
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from nose_core import Augment, NoseError, register_op
from nose_core.backends import dispatch
from nose_core.base.entry_points import find_task
from nose_core.ops.plugins import load_plugins
from nose_core.recipe import load_recipe
from nose_core.task import Order, labelled_job
from nose_core.training.batches import Epochs, load_batches

from helpers import image_bytes, noise, write_files
from paint import PaintJob, colours

EPOCHS = Epochs(count=6, samples=18, batch_size=6, seed=0)
PAINT = Augment("paint")


def stream(augment, workers, start_method=None):
    batches = load_batches(
        PaintJob(), augment, EPOCHS.orders(augment), workers, multiprocessing_context=start_method
    )
    return [batch for _, batch in batches]


@given(st.integers(1, 200), st.integers(2, 50), st.integers(1, 3))
def test_the_processes_share_out_every_sample_once_an_epoch(samples, batch_size, processes):
    epochs = Epochs(2, samples, batch_size, seed=1)
    orders = [order for rank in range(processes) for order in epochs.orders(PAINT, 0, rank, processes)]
    for epoch in range(2):
        assert sorted(i for order in orders if order.epoch == epoch for i in order.samples) == [
            *range(samples)
        ]
    sizes = [len(order.samples) for order in epochs.orders(PAINT, 0, 0, 1)]
    assert max(sizes) <= batch_size and max(sizes) - min(sizes) <= 1


def test_each_epoch_is_shuffled_afresh_and_a_resumed_stream_is_the_rest():
    orders = list(EPOCHS.orders(PAINT, 0, 0, 1))
    assert len({tuple(order.samples) for order in orders}) == 18
    assert list(EPOCHS.orders(PAINT, 7, 0, 1)) == orders[7:]


@pytest.mark.filterwarnings("ignore:This DataLoader will create")
@pytest.mark.parametrize(("workers", "start_method"), [(1, "fork"), (2, "fork"), (4, "fork"), (2, "spawn")])
def test_workers_paint_each_stage_just_as_the_main_process_does(workers, start_method):
    batches = stream(Augment("paint"), workers, start_method)
    assert [colours(batch["images"]) for batch in batches] == [["red"]] * 9 + [["green"]] * 6 + [["blue"]] * 3
    for batch, alone in zip(batches, stream(Augment("paint"), 0), strict=True):
        assert torch.equal(batch["images"], alone["images"])
    assert len({image[:, 1].numpy().tobytes() for batch in batches for image in batch["images"]}) == 6 * 18


def test_a_plugins_op_works_under_spawn_in_single_threaded_workers(tmp_path, scratch_registry):
    (tmp_path / "my ops.py").write_text("""
import cv2, numpy as np, torch
from nose_core import register_op

@register_op("threads", category="blue")
def threads(image, magnitude, rng):
    return np.full_like(image, 10 * cv2.getNumThreads() + torch.get_num_threads())
""")
    augment = Augment("paint", extra_ops=load_plugins([tmp_path / "my ops.py"]), exclude_ops=["paint_blue"])
    cv2.setNumThreads(4)
    assert stream(augment, 1, "spawn")[-1]["images"].unique().tolist() == [11]


def test_an_op_that_cannot_be_pickled_fails_by_name_before_any_batch(scratch_registry):
    register_op("anonymous", category="blue")(lambda image, magnitude, rng: image)
    [error] = stream(Augment("paint", extra_ops=["anonymous"]), 1, "spawn")
    assert isinstance(error, NoseError) and "op 'anonymous' cannot be pickled" in str(error)


def test_such_an_op_works_in_forked_workers(scratch_registry):
    register_op("anonymous", category="blue")(lambda image, magnitude, rng: image * 0)
    augment = Augment("paint", extra_ops=["anonymous"], exclude_ops=["paint_blue"])
    assert not stream(augment, 1, "fork")[-1]["images"].any()


def test_a_worker_applies_the_plans_that_the_trainer_is_told_of():
    augment = Augment("paint")
    job = PaintJob()
    for order, batch in load_batches(job, augment, EPOCHS.orders(augment, rank=1, processes=2), workers=1):
        torch.testing.assert_close(batch, job.batch(order.samples, order.plans, augment))


def test_a_small_set_stays_on_the_device_and_gives_the_batches_that_workers_would(tmp_path, monkeypatch):
    files = {f"{n % 3}/{n}.png": image_bytes(noise(16, 20, n), "PNG") for n in range(30)}
    recipe = load_recipe("classification", {"train.min_epoch_size": 60})
    job = find_task("classification").open(recipe, write_files(tmp_path / "data", files), [])
    augment, samples = Augment(job.recipe), [5, 31, 26, 0, 53]
    order = Order(0, 3, samples, augment.draw(samples, epoch=0))

    def served():
        [(_, batch)] = load_batches(job, augment, iter([order]), workers=0)
        return set(batch), job.on_device(batch, order, augment)

    assert not job.keep_on(torch.device("cpu"))
    carried, expected = served()
    assert not job.keep_on(torch.device("meta"))  # which has no kernels
    monkeypatch.setattr(labelled_job, "back_end_on", lambda device: dispatch.CPU)
    assert carried == {"images", "labels"} and job.keep_on(torch.device("meta"))
    job._resident = torch.from_numpy(job.train.images)  # as there, but with values to compare
    carried, resident = served()
    assert carried == {"labels", "rows"}
    torch.testing.assert_close(resident, expected, rtol=0, atol=0)
    # A run trains on just what the call on a batch gives for the same plans.
    indices = [sample % job.train_size for sample in samples]
    called = augment(job.train.load(indices), job.train.labels[indices], plans=order.plans)
    torch.testing.assert_close(called, tuple(expected.values()), rtol=0, atol=0)
