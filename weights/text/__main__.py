"""Rebuild a shipped text detector: `python -m nose_weights.text NAME DATA WORK`.

It writes the dataset and the run into WORK, and can be stopped and started again. The detector is then in
WORK/NAME, to copy into `weights/`.
"""

import argparse
import json
import shutil
import subprocess
import sys
from pathlib import Path

from nose_core.base.console import logger
from nose_core.base.files import write_atomically
from nose_core.run_folder.folder import RunFolder
from nose_core.run_folder.results import WEIGHTS_DIGEST, finished_weights, save_weights

from .datasets import document_examples, scene_examples, write_example

_EXAMPLES = {"scene-text": scene_examples, "document-text": document_examples}

# The settings that differ between training and use. Those of [detect] were chosen on held-out images.
_SETTINGS_FOR_USE = {"data.upright": True, "model.start": "detector"}
_DETECT_SETTINGS: dict[str, dict[str, object]] = {
    "scene-text": {"detect.min_confidence": 0.55, "detect.scales": [0.25, 0.75, 1.5]},
    "document-text": {"detect.min_confidence": 0.4},
}


def write_dataset(name: str, source: Path, folder: Path) -> None:
    """Write the named detector's dataset from the public one at `source`, unless it is there already."""
    if folder.exists():
        return
    unfinished = folder.with_name(f"{folder.name}-unfinished")
    for example in _EXAMPLES[name](source):
        write_example(example, unfinished)
    unfinished.rename(folder)


def train(name: str, data: Path, run: Path) -> None:
    """Train the named detector by its recipe, or go on with it."""
    recipe = Path(__file__).with_name(f"{name}.toml")
    command = [sys.executable, "-m", "nose_core", "run", "--task", "textdet", "--resume"]
    subprocess.run([*command, "--recipe", recipe, "--data", data, "--out", run], check=True)


def pack(name: str, run: RunFolder, packed: RunFolder) -> None:
    """Copy what a detector needs out of its run, without any path, and with its kernels in half precision."""
    packed.path.mkdir(exist_ok=True)
    weights = finished_weights(run)
    halved = {key: tensor.half() if tensor.ndim == 4 else tensor for key, tensor in weights.items()}
    digest = save_weights(packed.weights_file, halved)

    recipe = run.recipe().changed(_SETTINGS_FOR_USE | _DETECT_SETTINGS[name])
    recipe = recipe.with_inferred_keys(["data.upright"])  # so that `nose eval` goes by its labels' format
    manifest = dict(run.manifest()) | {"recipe": recipe.table(), "data": None}
    summary = run.summary() | {"data": f"The dataset of {name}.", WEIGHTS_DIGEST: digest}
    summary.pop("left_out", None)
    write_atomically(packed.manifest_file, json.dumps(manifest, indent=2) + "\n")
    write_atomically(packed.summary_file, json.dumps(summary, indent=2) + "\n")
    shutil.copyfile(run.record_file, packed.record_file)
    logger.info(f"Wrote {packed.path}. For manifest.toml, the SHA-256 of its weights is {digest}.")


def main() -> None:
    """Write the dataset, train on it, and pack the detector."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", choices=_EXAMPLES)
    parser.add_argument("data", type=Path, help="ICDAR 2015 or SROIE, laid out as datasets.py says")
    parser.add_argument("work", type=Path)
    args = parser.parse_args()
    write_dataset(args.name, args.data, args.work / "data")
    train(args.name, args.work / "data", args.work / "run")
    pack(args.name, RunFolder(args.work / "run"), RunFolder(args.work / args.name))


if __name__ == "__main__":
    main()
