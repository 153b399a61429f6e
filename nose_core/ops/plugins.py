"""Users' files of ops, given with `--plugin`."""

import hashlib
import sys
from collections.abc import Sequence
from importlib.machinery import SourceFileLoader
from importlib.util import module_from_spec, spec_from_loader
from pathlib import Path

from ..base.errors import NoseError, explain
from .registry import all_ops

_ops_by_file: dict[Path, list[str]] = {}


def load_plugins(paths: Sequence[Path]) -> list[str]:
    """Run each file once, and return the names of the ops that they register."""
    for path in paths:
        if path.resolve() not in _ops_by_file:
            _ops_by_file[path.resolve()] = _run(path)
    return [name for path in paths for name in _ops_by_file[path.resolve()]]


def loaded_plugins() -> list[Path]:
    """What a new process must load before it can unpickle this one's ops."""
    return list(_ops_by_file)


def _run(path: Path) -> list[str]:
    if not path.is_file():
        raise NoseError(f"--plugin {path}: no such file")
    file, known = str(path.resolve()), all_ops()
    # A name of its own, so that a file called random.py shadows nothing, and the same in every process.
    loader = SourceFileLoader(f"nose_plugin_{hashlib.sha256(file.encode()).hexdigest()[:12]}", file)
    spec = spec_from_loader(loader.name, loader)
    assert spec is not None
    sys.modules[loader.name] = module = module_from_spec(spec)
    sys.path.append(str(Path(file).parent))  # it may import its neighbours, as a script can
    try:
        loader.exec_module(module)
    except Exception as error:
        raise NoseError(f"--plugin {path}: {explain(error, file)}") from error
    names = [name for name, op in all_ops().items() if op is not known.get(name)]
    if not names:
        raise NoseError(f'--plugin {path} registers no op; decorate a function with @register_op("name")')
    return names
