"""Pieces of Markdown, and the docstrings that they are made from."""

import inspect
import json
from collections.abc import Iterable, Sequence

import griffe

from nose_core.settings import Settings


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Return a Markdown table."""
    lines = [_table_line(header), "|" + "---|" * len(header)]
    lines += [_table_line(row) for row in rows]
    return "\n".join(lines)


def _table_line(cells: Sequence[str]) -> str:
    """Return one row of a table. A bar would end its cell, and no escape works in every renderer."""
    texts = [" ".join(cell.split()).replace("|", "/") for cell in cells]
    return f"| {' | '.join(texts)} |"


def sections(documented: object) -> list[griffe.DocstringSection]:
    """Parse an object's own Google docstring."""
    text = inspect.cleandoc(documented.__doc__ or "")
    return griffe.Docstring(text).parse(
        "google", warnings=False, returns_multiple_items=False, returns_named_value=False
    )


def describe_setting(settings: type[Settings], key: str) -> str:
    """Return a key's description, from the docstring of the class or else of the nearest of its bases."""
    for cls in settings.__mro__:
        for section in sections(cls):
            if section.kind is not griffe.DocstringSectionKind.attributes:
                continue
            for attribute in section.value:
                if attribute.name == key:
                    return attribute.description
    raise LookupError(f"{settings.__qualname__} has no description of {key!r} under Attributes")


def toml_value(value: object) -> str:
    """Return a setting's value as code, in TOML's spelling."""
    return f"`{json.dumps(value)}`"
