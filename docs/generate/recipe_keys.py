"""The page of the recipe keys, from the classes that validate them."""

from blocks import describe_setting, table, toml_value

from nose_core.base.entry_points import find_task
from nose_core.settings import Settings

TASKS = {
    "classification": "Classification",
    "face": "Faces",
    "textdet": "Text detection",
    "face-augmenter": "Face generators",
}
HEADER = ("Key", "Default", "Meaning")
Row = tuple[str, str, str]

_LONGEST_DEFAULT = 40  # characters; the lists of ops are longer

INTRODUCTION = """\
Set a key in a [recipe file](recipes.md), or with `--set KEY=VALUE`. The defaults here are those of a file
without `extends`. The built-in recipes change some of them, and `nose recipes NAME` prints one in full.
A value of `"auto"` is chosen when the run starts, [mostly from the data](recipes.md#inferred-settings).

A recipe also has a `task`, and a `seed` (0 by default) for the initial weights, the order of the images and
every augmentation. [The op gallery](op-gallery.md) has each op's options. The recipes `segmentation`,
`detection` and `keypoints` have the `augment` keys of classification, except for `shares`, `cutout` and
`autoaugment`."""


def page() -> list[str]:
    """Return the page's blocks."""
    rows_by_task = {task: _rows_of_task(task) for task in TASKS}
    first, *others = rows_by_task.values()
    shared = [row for row in first if all(row in rows for rows in others)]

    blocks = ["# Recipe keys", INTRODUCTION, "## Every task", table(HEADER, shared)]
    for task, title in TASKS.items():
        own = [row for row in rows_by_task[task] if row not in shared]
        blocks += [f"## {title}", table(HEADER, own)]
    return blocks


def _rows_of_task(task: str) -> list[Row]:
    """Return a row for each key in the tables of a task's recipe."""
    rows = []
    for name, field in find_task(task).recipe_type().model_fields.items():
        if isinstance(field.annotation, type) and issubclass(field.annotation, Settings):
            rows += setting_rows(field.annotation, prefix=f"{name}.")
    return rows


def setting_rows(settings: type[Settings], prefix: str = "") -> list[Row]:
    """Return a row for each key of a table that a user may set."""
    not_for_users = {*settings.from_recipe, *getattr(settings, "migration_only", ())}
    rows = []
    for key, field in settings.model_fields.items():
        if key in not_for_users:
            continue
        default = "Required"
        if not field.is_required():
            value = field.get_default(call_default_factory=True)
            default = toml_value("auto" if value is None else value)
        if key == "ops" and len(default) > _LONGEST_DEFAULT:
            default = "The task's"
        rows.append((f"`{prefix}{key}`", default, describe_setting(settings, key)))
    return rows
