"""Users' files of ops, given with `--plugin`."""

import hashlib
import sys
from collections.abc import Sequence
from importlib.machinery import SourceFileLoader
from importlib.util import module_from_spec, spec_from_loader
from pathlib import Path

from ..base.errors import NoseError, summarise_exception
from .registry import all_ops

_ops_by_file: dict[Path, list[str]] = {}


def load_plugins(paths: Sequence[Path]) -> list[str]:
    """Run each file that has not been run yet, and return the names of the ops that the files register."""
    names = []
    for path in paths:
        file = path.resolve()
        if file not in _ops_by_file:
            _ops_by_file[file] = _load_plugin(path)
        names += _ops_by_file[file]
    return names


def loaded_plugins() -> list[Path]:
    """Return the files that a new process must load before it can unpickle this process's ops."""
    return list(_ops_by_file)


def _load_plugin(path: Path) -> list[str]:
    """Run one file, and return the names of the ops that it adds or replaces."""
    if not path.is_file():
        raise NoseError(f"--plugin {path}: no such file")
    file = path.resolve()
    before = all_ops()
    try:
        _import_file(file)
    except Exception as error:
        raise NoseError(f"--plugin {path}: {summarise_exception(error, str(file))}") from error
    names = [name for name, op in all_ops().items() if op is not before.get(name)]
    if not names:
        raise NoseError(f'--plugin {path} registers no op; decorate a function with @register_op("name")')
    return names


def _import_file(file: Path) -> None:
    """Run a Python file as a module that is named after a hash of its path.

    That name is the same in every process, and a file called random.py shadows nothing.
    """
    digest = hashlib.sha256(str(file).encode()).hexdigest()
    module_name = f"nose_plugin_{digest[:12]}"
    loader = SourceFileLoader(module_name, str(file))
    spec = spec_from_loader(module_name, loader)
    assert spec is not None
    module = module_from_spec(spec)
    sys.modules[module_name] = module
    # It may import the files beside it, as a script can.
    sys.path.append(str(file.parent))
    loader.exec_module(module)
