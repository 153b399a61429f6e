import numpy as np
import pytest

from nose_core import Augment, Loader, NoseError, apply_op, register_op
from nose_core.ops.registry import find_op
from nose_core.pipeline.contract import check_op

from helpers import image_bytes, noise, write_files

pytestmark = pytest.mark.usefixtures("scratch_registry")

PLUGIN = '''
from nose_core import Loader, register_op

@register_op("dim")
def dim(image, magnitude, rng):
    """Turn the lights down."""
    return (image * (1 - magnitude / 2)).astype("uint8")
'''


def dim(image, magnitude, rng):
    return (image * (1 - magnitude / 2)).astype(np.uint8)


def in_place(image, magnitude, rng):
    image[: int(10 * magnitude)] = 0
    return image


def leaks_across_the_batch(images, magnitudes, seeds):
    return (images * (1 - magnitudes.mean() / 2)).byte()


@pytest.mark.parametrize(
    ("function", "form", "fault"),
    [
        (in_place, "image", "in place"),
        (lambda image, m, rng: dim(image, m * np.random.rand(), rng), "image", "same seed"),
        (lambda image, m, rng: image * (1 - m), "image", "uint8 array"),
        (lambda image, m, rng: image[1:], "image", "keep the shape"),
        (lambda image, m, rng: dim(image, 2 * m, rng), "image", "flat colour at level 10"),
        (lambda image, m, rng: image, "image", "changes nothing"),
        (lambda image, m, rng: 255 - image, "image", "limit=None"),
        (lambda image, m, rng: dim(image, m and 1.1 - m, rng), "image", "higher magnitude"),
        (lambda image, m, rng: image[:, ::-1] // 2 if m else image, "image", 'form="geometric"'),
        (lambda image, m, rng: 1 / 0, "image", "ZeroDivisionError"),
        (lambda image, m, rng: dim(image, m, rng), "image", "cannot be pickled"),
        (lambda size, m, rng: np.zeros((2, 3)), "geometric", "cannot be inverted"),
        (leaks_across_the_batch, "batch", "others in its batch"),
    ],
)
def test_the_contract_catches(function, form, fault):
    register_op("faulty", form=form)(function)
    assert fault in " ".join(check_op(find_op("faulty")))


def test_an_op_that_edits_in_place_cannot_spoil_the_callers_image():
    register_op("in_place")(in_place)
    image = noise()
    assert not apply_op("in_place", image, 1)[:10].any()
    assert np.array_equal(image, noise())


def test_a_failing_op_is_named_with_its_line():
    register_op("broken")(lambda image, magnitude, rng: image.nonsense)
    with pytest.raises(NoseError, match=r"op 'broken' failed: AttributeError.*test_custom_ops.py, line \d+"):
        apply_op("broken", noise())


def test_a_name_is_taken_once_though_its_definition_may_run_again():
    with pytest.raises(NoseError, match="'distort' is already registered"):
        register_op("distort")(dim)
    register_op("dim")(dim)
    register_op("dim", limit=0.5)(dim)
    assert find_op("dim").limit == 0.5


def test_registering_changes_no_pool_until_the_op_is_asked_for():
    before = Augment("textdet").draw(range(50), epoch=0)
    register_op("dim")(dim)
    assert Augment("textdet").draw(range(50), epoch=0) == before
    plans = Augment("textdet", extra_ops=["dim"], exclude_ops=["rotate"]).draw(range(300), epoch=0)
    names = {transform.op.name for plan in plans for transform in plan.transforms}
    assert "dim" in names and "rotate" not in names


def test_an_op_that_no_stage_would_draw_is_refused():
    register_op("dim", category="transfrom")(dim)
    with pytest.raises(NoseError, match=r"never be drawn.*did you mean 'transform'"):
        Augment("textdet", extra_ops=["dim"])


def test_a_plugin_is_listed_checked_and_previewed(nose, tmp_path):
    (tmp_path / "random.py").write_text(PLUGIN)
    assert "Turn the lights down." in nose("ops", "--task", "textdet", "--plugin", "random.py").out
    checked = nose("ops", "--task", "textdet", "--plugin", "random.py", "--check")
    assert checked.code == 0 and checked.out.splitlines()[-1].split()[::6] == ["dim", "ok"]
    _header, *op_rows = checked.out.splitlines()
    assert f"All {len(op_rows)} ops keep the rules." in checked.err
    assert (
        nose("preview", "--task", "textdet", "--plugin", "random.py", "--op", "dim", "--out", "a.png").code
        == 0
    )
    assert (tmp_path / "a.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (PLUGIN.replace('.astype("uint8")', ""), "op 'dim': it must return an H×W×3 uint8"),
        ("x = 1\nimport no_such_module", "mine.py, line 2"),
        ("def (", "SyntaxError"),
        ("x = 1", "registers no op"),
        (PLUGIN.replace('("dim")', ""), "needs a name"),
    ],
)
def test_a_bad_plugin_is_explained(source, message, nose, tmp_path):
    (tmp_path / "mine.py").write_text(source)
    outcome = nose("ops", "--task", "textdet", "--plugin", "mine.py", "--check")
    assert outcome.code == 1 and message in outcome.err


@pytest.mark.parametrize(
    "fault", [lambda image: 1 / 0, lambda image: image[1:]], ids=["raises", "wrong shape"]
)
def test_a_failing_op_is_named_with_its_sample(fault, nose, tmp_path, scratch_registry):
    register_op("picky", category="own")(lambda image, *_: fault(image) if image.min() == 255 else image)
    stages = [{"name": "all", "categories": ["own"]}]
    images = [np.full((16, 16, 3), 255 if number == 5 else number, np.uint8) for number in range(8)]
    augment = Augment("classification", epochs=1, num_classes=2, schedule=stages, extra_ops=["picky"])
    with pytest.raises(NoseError, match=r"image 5 of the batch .* op 'picky' failed"):
        augment(images, [0] * 8, epoch=0, step=0)
    with pytest.raises(NoseError, match=r"item 5 of the data set.* op 'picky' failed"):
        list(Loader([(image, 0) for image in images], augment, batch_size=4))

    files = {f"{number % 2}/{number}.png": image_bytes(image, "PNG") for number, image in enumerate(images)}
    write_files(tmp_path / "a", files)
    write_files(tmp_path / "b", {"0/0.jpg": image_bytes()})
    (tmp_path / "mine.toml").write_text(augment.recipe.toml())
    outcome = nose("run", "--task", "classification", "--recipe", "mine.toml", "--data", "a", "--val", "b")
    assert "5.png" in outcome.err and "op 'picky' failed" in outcome.err
