"""Options that tasks add to the core's commands."""

from importlib.metadata import version
from typing import Annotated

import pytest
from typer import Option

import nose_core
from nose_core.recipe import load_recipe

from helpers import ROOT
from paint import Painting

NUMBER = Annotated[float | None, Option()]


def test_a_tasks_own_option_sets_its_key(nose, tmp_path, monkeypatch):
    options = {"clip": ("train.clip_norm", NUMBER)}
    monkeypatch.setattr(Painting, "recipe_options", lambda task: options)
    assert (
        nose("run", "--task", "paint", "--clip", 7, "--epochs", 3, "--device", "cpu", "--out", "run").code
        == 0
    )
    recipe = (tmp_path / "run" / "recipe.toml").read_text()
    assert "clip_norm = 7.0" in recipe and "epochs = 3\n" in recipe


@pytest.mark.parametrize(
    "arguments",
    [
        ("run", "--task", "classification", "--category", "cat"),
        ("compare", "--task", "classification", "--augment", "nose", "--category", "cat"),
        ("preview", "--task", "classification", "--out", "a.png", "--category", "cat"),
        ("predict", ROOT / "tests/stored/format-1/classification/finished", ".", "--protocol", "mlt"),
    ],
    ids=lambda arguments: arguments[0],
)
def test_another_tasks_option_is_refused(arguments, nose, tmp_path):
    outcome = nose(*arguments)
    assert outcome.code == 1 and f"{arguments[-2]} does not apply to classification" in outcome.err
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize("flag", ["--flip", "--no-flip"])
def test_a_common_option_is_refused_by_a_task_that_lacks_its_key(flag, nose):
    outcome = nose("run", "--task", "textdet", flag)
    assert outcome.code == 1 and "--flip does not apply to textdet" in outcome.err


@pytest.mark.parametrize(
    "options",
    [
        {"max-len": ("seed", NUMBER)},
        {"clip": NUMBER},
        {"workers": ("seed", NUMBER)},
        {"epochs": ("seed", NUMBER)},
        {"category": ("seed", NUMBER)},
        {"length": ("seed", Annotated[int | None, Option("--epochs")])},
    ],
    ids=lambda options: next(iter(options)),
)
def test_a_tasks_broken_or_clashing_option_spoils_no_other(options, nose, monkeypatch):
    expected = nose("run", "--help").out
    monkeypatch.setattr(Painting, "recipe_options", lambda task: options)
    outcome = nose("run", "--help")
    assert outcome.out == expected and "passing over 'paint'" in outcome.err


def test_set_changes_any_key_with_or_without_quotes(nose, tmp_path):
    given = [
        "train.betas=[0.8, 0.9]",
        "train.warmup = .1",
        "train.optimizer=sgd",
        'model.name="a=b"',
        "seed=4",
    ]
    nose("run", "--task", "paint", "--lr", "3e-4", "--out", "run", *(f"--set={each}" for each in given))
    recipe = load_recipe(tmp_path / "run" / "recipe.toml")
    train = recipe.train
    assert (train.betas, train.warmup, train.optimizer, train.learning_rate) == ((0.8, 0.9), 0.1, "sgd", 3e-4)
    assert (recipe.model.name, recipe.seed) == ("a=b", 4)


@pytest.mark.parametrize(
    ("assignment", "message"),
    [
        ("train.epoch=3", "unknown key 'epoch'; did you mean 'epochs'"),
        ("trian.epochs=3", "did you mean 'train'"),
        ("train.warmup=2", "train.warmup: input should be less than 1"),
        ("train.warmup", "write KEY=VALUE"),
        ("train.learning_rate=0.2", "given twice"),
        ("seed.x=1", "seed is no table"),
        ("task=face", "use --task"),
        ("augment.options.crop.shiftt=0.1", "did you mean 'shift'"),
    ],
)
def test_set_has_the_recipes_own_errors(assignment, message, nose):
    assert message in nose("run", "--task", "classification", "--lr", 0.1, "--set", assignment).err


@pytest.mark.parametrize("flag", ["--lr", "--batch-size", "--keep-copies", "--far"])
def test_preview_does_not_list_the_options_that_it_ignores(flag, nose):
    assert flag in nose("run", "--help").out
    assert flag not in nose("preview", "--help").out


@pytest.mark.parametrize("group", [(), ("eval",), ("face",)])
def test_no_commands_summary_is_cut_short(group, nose):
    commands = nose(*group, "--help").out.split("Commands:")[1]
    assert "..." not in commands


def test_the_version_is_that_of_the_package_and_of_the_changelog(nose):
    assert nose("--version").out.strip() == nose_core.__version__ == version("nose-augment")
    assert f"\n## {nose_core.__version__}\n" in (ROOT / "CHANGELOG.md").read_text(encoding="utf-8")
