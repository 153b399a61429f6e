import re
import shlex

import pytest
import torch
import typer
from PIL import Image

from nose_core import Augment
from nose_core.base.entry_points import find_task
from nose_core.cli import build_app
from nose_core.recipe import load_recipe

from helpers import ROOT, blocks

DOCS = ROOT / "docs"
PAGES = [ROOT / "README.md", *sorted(DOCS.glob("*.md"))]
# These open a trained run, so each task's end-to-end tests run them.
NEEDS_A_RUN = '.open("runs/'


@pytest.mark.parametrize(
    "page", [page for page in PAGES if blocks(page, "python")], ids=lambda page: page.name
)
def test_the_python_runs(page, scratch_registry):
    yours = {
        "dataset": [(Image.new("RGB", (300 - 50 * n, 200)), n) for n in range(4)],
        "loader": [(torch.zeros(4, 3, 8, 8).byte(), torch.arange(4))],  # in the last release's README
        "model": torch.nn.Sequential(
            torch.nn.AdaptiveAvgPool2d(8), torch.nn.Flatten(), torch.nn.Linear(192, 10)
        ),
        "F": torch.nn.functional,
    }
    code = "\n".join(block for block in blocks(page, "python") if NEEDS_A_RUN not in block)
    exec(code, {"__name__": "docs"} | (yours if page.name == "README.md" else {}))


def test_every_command_parses_and_names_what_exists():
    lines = [
        line
        for page in PAGES
        for block in blocks(page, "sh")
        for line in block.replace("\\\n", "").split("\n")
    ]
    commands = [found[1] for line in lines if (found := re.search(r"(?:^nose|-m nose_core) ([^#>]*)", line))]
    assert len(commands) > 30
    for words in map(shlex.split, commands):
        command = typer.main.get_command(build_app())
        while hasattr(command, "commands"):
            command = command.commands[words.pop(0)]
        given = command.make_context("nose", words).params
        if task := given.get("task_name"):
            recipe = load_recipe(
                (given["recipe_name"] or "")
                .replace("mine.toml", "")
                .replace("benchmarks", str(ROOT / "benchmarks"))
                or task,
                task=find_task(task),
            )
            named = given["schedule"] or "auto"
            for schedule in (named if isinstance(named, str) else ",".join(named)).split(","):
                recipe.changed({"augment.schedule": schedule})


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    for path, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        target = page.parent / (path or page.name)
        assert target.exists()
        if anchor:
            titles = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles]


def test_the_example_ops_keep_the_contract(nose, tmp_path, scratch_registry):
    (tmp_path / "my_ops.py").write_text(blocks(DOCS / "ops.md", "python")[1])
    outcome = nose("ops", "--task", "textdet", "--plugin", "my_ops.py", "--check")
    assert outcome.code == 0 and "wave" in outcome.out, outcome.err


def test_the_example_schedule_loads(tmp_path):
    (tmp_path / "mine.toml").write_text(blocks(DOCS / "stages.md", "toml")[0])
    assert Augment(tmp_path / "mine.toml", epochs=10).timeline.lengths == [7, 3]


@pytest.mark.parametrize("recipe", ["classification", "face", "age-augmenter", "textdet"])
def test_every_recipe_key_is_documented(recipe):
    page, table = (DOCS / "recipes.md").read_text(encoding="utf-8"), load_recipe(recipe).table()
    keys = [f"{section}.{key}" for section, keys in table.items() if isinstance(keys, dict) for key in keys]
    assert [key for key in keys if f"`{key}" not in page] == []
