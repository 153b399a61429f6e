import re
import shlex

import pytest
import typer

from nose_core import Augment
from nose_core.base.entry_points import find_task
from nose_core.cli import build_app
from nose_core.recipe import load_recipe

from helpers import ROOT, blocks

DOCS = ROOT / "docs"
# test_guides.py runs the README and the guides, and `make docs` checks the links.
PAGES = [*sorted(DOCS.glob("*.md")), *sorted(DOCS.glob("reference/*.md"))]
# These open a trained run, so each task's end-to-end tests run them.
NEEDS_A_RUN = '.open("runs/'


@pytest.mark.parametrize(
    "page", [page for page in PAGES if blocks(page, "python")], ids=lambda page: page.name
)
def test_the_python_runs(page, scratch_registry):
    code = "\n".join(block for block in blocks(page, "python") if NEEDS_A_RUN not in block)
    exec(code, {"__name__": "docs"})


def test_every_command_parses_and_names_what_exists():
    lines = [
        line
        for page in PAGES
        for block in blocks(page, "sh")
        for line in block.replace("\\\n", "").split("\n")
    ]
    commands = [found[1] for line in lines if (found := re.search(r"(?:^nose|-m nose_core) ([^#>]*)", line))]
    assert len(commands) > 20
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


def test_the_example_ops_keep_the_contract(nose, tmp_path, scratch_registry):
    (tmp_path / "my_ops.py").write_text(blocks(DOCS / "reference/ops.md", "python")[1])
    outcome = nose("ops", "--task", "textdet", "--plugin", "my_ops.py", "--check")
    assert outcome.code == 0 and "wave" in outcome.out, outcome.err


def test_the_example_schedule_loads(tmp_path):
    (tmp_path / "mine.toml").write_text(blocks(DOCS / "reference/stages.md", "toml")[0])
    assert Augment(tmp_path / "mine.toml", epochs=10).timeline.lengths == [7, 3]
