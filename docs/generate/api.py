"""The page of the Python API, from the docstrings."""

import ast
import inspect
import textwrap
from importlib import import_module

from blocks import sections, table
from griffe import DocstringSection
from griffe import DocstringSectionKind as Kind

from nose_core.settings import Settings

# The stable names, by the module to import them from.
PUBLIC = {
    "nose_core": (
        "Augment",
        "Loader",
        "Stage",
        "Sample",
        "apply_op",
        "register_op",
        "register_albumentations",
        "AugmentedTrainer",
        "NoseError",
    ),
    "nose_core.settings": ("Settings",),
    "nose_tasks.classification.classifier": ("Classifier",),
    "nose_tasks.textdet.detector": ("Detector", "FoundText"),
    "nose_tasks.textdet.icdar": ("score_icdar", "read_labels", "read_results", "Labels", "Detections"),
    "nose_tasks.textdet.east.escore": ("e_score",),
    "nose_tasks.face.recogniser": ("Recogniser",),
    "nose_tasks.face.verification": ("score_verification", "squared_distances"),
    "nose_core.task": ("Task", "Job"),
}
# Of these classes, the other methods serve the commands and may change.
ONLY_THESE_METHODS = {
    "Classifier": ("open", "probabilities"),
    "Detector": ("open", "__call__"),
    "Recogniser": ("open", "__call__"),
    "Stage": (),
    "Labels": (),
    "Detections": (),
    "AugmentedTrainer": (),
    "NoseError": (),
}
_LONGEST_SIGNATURE = 90


def page() -> list[str]:
    """Return the page's blocks."""
    blocks = [
        "# Python API",
        "These names are stable between releases, as are those that the examples import.",
    ]
    for module_name, names in PUBLIC.items():
        module = import_module(module_name)
        for name in names:
            blocks += [f"## `{name}`", _code(f"from {module_name} import {name}")]
            value = getattr(module, name)
            blocks += _describe_class(value) if inspect.isclass(value) else _describe_function(value, name)
    return blocks


def _describe_class(cls: type) -> list[str]:
    """Describe a class, and then each of its own public methods and properties."""
    blocks = []
    constructor = vars(cls).get("__init__")
    if constructor and "Args:" in cls.__doc__ and constructor.__code__.co_filename == inspect.getfile(cls):
        blocks.append(_signature(constructor, cls.__name__))
    elif issubclass(cls, Settings) and cls.model_fields:
        blocks.append(_signature_of_fields(cls))
    blocks += _describe_docstring(cls)

    public = [name for name in vars(cls) if not name.startswith("_") or name == "__call__"]
    for name in ONLY_THESE_METHODS.get(cls.__name__, public):
        member = getattr(cls, name)
        if isinstance(member, property):
            blocks += [f"### `{cls.__name__}.{name}`", *_describe_docstring(member)]
        elif inspect.isfunction(member) or inspect.ismethod(member):
            blocks += [f"### `{cls.__name__}.{name}`", *_describe_function(member, name)]
    return blocks


def _describe_function(function: object, name: str) -> list[str]:
    """Describe a function or a method by its signature and its docstring."""
    return [_signature(function, name), *_describe_docstring(function)]


def _signature(function: object, name: str) -> str:
    """Return the signature as the source has it, since `inspect` spells types by the version of Python."""
    [definition] = ast.parse(textwrap.dedent(inspect.getsource(function))).body
    given = definition.args
    positional = [argument for argument in given.args if argument.arg not in ("self", "cls")]
    defaults = [None] * (len(positional) - len(given.defaults)) + given.defaults
    parts = [_parameter(*pair) for pair in zip(positional, defaults, strict=True)]
    if given.vararg:
        parts.append(f"*{given.vararg.arg}")
    elif given.kwonlyargs:
        parts.append("*")
    parts += [_parameter(*pair) for pair in zip(given.kwonlyargs, given.kw_defaults, strict=True)]
    if given.kwarg:
        parts.append(f"**{given.kwarg.arg}")

    returns = ""
    if definition.returns and definition.name != "__init__":
        returns = f" -> {ast.unparse(definition.returns)}"
    line = f"{name}({', '.join(parts)}){returns}"
    if len(line) <= _LONGEST_SIGNATURE:
        return _code(line)
    lines = [f"{name}(", *(f"    {part}," for part in parts), f"){returns}"]
    return _code("\n".join(lines))


def _signature_of_fields(cls: type[Settings]) -> str:
    """Return the signature of a class of settings, with the default of each field that has one."""
    lines = [f"{cls.__name__}(", "    *,"]
    for name, field in cls.model_fields.items():
        lines.append(f"    {name}," if field.is_required() else f"    {name}={field.default!r},")
    return _code("\n".join([*lines, ")"]))


def _parameter(argument: ast.arg, default: ast.expr | None) -> str:
    """Return a parameter with its type and any default."""
    text = ast.unparse(argument)
    return f"{text} = {ast.unparse(default)}" if default else text


def _describe_docstring(documented: object) -> list[str]:
    """Return the blocks for every section of a docstring."""
    blocks = []
    for section in sections(documented):
        blocks += _describe_section(section)
    return blocks


def _describe_section(section: DocstringSection) -> list[str]:
    """Return the blocks for one section of a docstring, such as its arguments."""
    if section.kind is Kind.text:
        return [section.value]
    if section.kind in (Kind.parameters, Kind.attributes):
        title = "Argument" if section.kind is Kind.parameters else "Attribute"
        return [table([title, "Meaning"], [(f"`{item.name}`", item.description) for item in section.value])]
    if section.kind in (Kind.returns, Kind.yields):
        [item] = section.value
        # The parser takes whatever stands before a colon for a type.
        text = f"{item.annotation}: {item.description}" if item.annotation else item.description
        return [f"**{section.kind.value.title()}:** {text}"]
    if section.kind is Kind.raises:
        return [f"**Raises `{item.annotation}`:** {item.description}" for item in section.value]
    if section.kind is Kind.examples:
        return [_code(text, "pycon") if kind is Kind.examples else text for kind, text in section.value]
    raise NotImplementedError(f"a docstring has a section of the kind {section.kind.value}")


def _code(text: str, language: str = "py") -> str:
    """Return a fenced block. It is not marked "python", since the tests run those."""
    return f"```{language}\n{text}\n```"
