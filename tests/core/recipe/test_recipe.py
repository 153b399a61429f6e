import pytest

from nose_core import Augment, NoseError
from nose_core.recipe import load_recipe
from nose_core.recipe.loading import built_in_recipes


@pytest.mark.parametrize("name", built_in_recipes())
def test_a_printed_recipe_reads_back_the_same_as_windows_saves_it(name, nose, tmp_path):
    assert name in nose("recipes").out
    file = tmp_path / "réglages 1.TOML"
    file.write_text(nose("recipes", name).out, encoding="utf-8-sig", newline="\r\n")
    assert Augment(file).ops == Augment(name).ops
    assert load_recipe(file, {"augment.options": {}}) == load_recipe(name, {"augment.options": {}})


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[train]\nepoch = 3", "train: unknown key 'epoch'; did you mean 'epochs'"),
        ("[trian]", "unknown key 'trian'; did you mean 'train'"),
        ("[train]\nEpochs = 3", "did you mean 'epochs'"),
        ("[train]\nepochs = 0", r"train.epochs: .* greater than or equal to 1 \(got 0\)"),
        ("[train]\nlearning_rate = nan", "train.learning_rate: .*finite"),
        ("[train]\nepochs = = 3", r"not valid TOML.*line 3"),
        ("[augment]\nschedule = 'nos'", "did you mean 'nose'"),
        (
            "[[augment.schedule]]\nname = 'a'\ncategorys = []",
            "augment.schedule.0: .*did you mean 'categories'",
        ),
        ("a = " + "[" * 5000, "not valid TOML"),
        ("#" * 2_000_000, "at most 1 MiB"),
    ],
    ids=lambda value: value[:30],
)
def test_a_fault_is_named_with_its_file(text, message, tmp_path):
    (tmp_path / "mine.toml").write_text(f'task = "textdet"\n{text}')
    with pytest.raises(NoseError, match=f"mine.toml: .*{message}"):
        load_recipe(tmp_path / "mine.toml")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[augment]\nexclude_ops = ['rotat']", "did you mean 'rotate'"),
        ("[augment]\nextra_ops = ['strech']", "did you mean 'stretch'"),
        ("[augment.options.east_crop]\nzom = 1", "did you mean 'zoom'"),
        ("[augment.options.rotate]\nzoom = 1", "augment.options.rotate: this op has no options"),
        ("[[augment.schedule]]\nname = 'a'\ncategories = ['transfrom']", "did you mean 'transform'"),
    ],
)
def test_a_misspelt_op_option_or_category_is_refused(text, message, tmp_path):
    (tmp_path / "mine.toml").write_text(f'task = "textdet"\n{text}')
    with pytest.raises(NoseError, match=message):
        Augment(tmp_path / "mine.toml")


def test_options_override_the_file_and_the_rest_keeps_the_tasks_defaults(tmp_path):
    (tmp_path / "mine.toml").write_text(
        'task = "textdet"\n[train]\nepochs = 7\nbatch_size = 4\n[augment]\nsize = 96'
    )
    recipe = load_recipe(tmp_path / "mine.toml", {"train.epochs": 9, "train.batch_size": None})
    assert (recipe.train.epochs, recipe.train.batch_size, recipe.augment.resample) == (9, 4, "bilinear")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--task", "textdt"], "did you mean 'textdet'"),
        (["--task", "textdet", "--recipe", "mlt217"], "did you mean 'mlt2017'"),
        (["--task", "textdet", "--recipe", "paint"], "for the task 'paint'"),
        (["--task", "textdet", "--epochs", "0"], "train.epochs"),
        (["--task", "textdet", "--model", "pvnet"], "did you mean 'pvanet'"),
        (["--task", "textdet", "--device", "gpu"], "--device gpu"),
        (["--task", "textdet", "--data", "nowhere"], "nowhere: no such file"),
    ],
)
def test_a_wrong_option_ends_in_a_message_and_leaves_nothing_behind(arguments, message, nose, tmp_path):
    outcome = nose("run", *arguments)
    assert outcome.code == 1 and message in outcome.err
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("recipe", "key", "value"),
    [
        ("face", "augment.seed_bits", 64),
        ("face", "data.balance_folds", False),
        ("textdet", "data.outlines", False),
    ],
)
def test_a_setting_of_earlier_runs_shows_only_in_a_recipe_that_has_it(recipe, key, value, tmp_path):
    section, name = key.split(".")
    assert name not in load_recipe(recipe).toml()
    (tmp_path / "stored.toml").write_text(load_recipe(recipe, {key: value}).toml())
    assert load_recipe(tmp_path / "stored.toml").table()[section][name] == value
