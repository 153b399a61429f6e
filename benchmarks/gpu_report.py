"""Try everything that uses a GPU, and write one report: `python benchmarks/gpu_report.py [FILE]`.

It needs no data and no network. Without a GPU it is a rehearsal, whose figures mean nothing.
"""

import argparse
import re
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np
import torch
from PIL import Image

from nose_tasks.face.augmenters.drawn_face import draw_face

ROOT = Path(__file__).parents[1]
NOSE = [sys.executable, "-m", "nose_core"]
HAS_GPU = torch.cuda.is_available()
SECONDS_TO_STOP = 4


class Part(NamedTuple):
    title: str
    command: list[str | Path]
    seconds: int  # It may also use what earlier parts left over.


def write_data(folder: Path) -> None:
    """Write generated images, as the speed benchmark and the training runs read them."""
    rng = np.random.default_rng(0)

    def blobs(side: int) -> Image.Image:
        colours = Image.fromarray(rng.integers(0, 256, (6, 6, 3), np.uint8))
        return colours.resize((side, side), Image.Resampling.BICUBIC)

    (folder / "cifar").mkdir()
    np.savez(folder / "cifar" / "train.npz", images=np.stack([blobs(32) for _ in range(256)]))
    (folder / "photos").mkdir()
    for number in range(32):
        blobs(224).save(folder / "photos" / f"{number}.JPEG")

    face = Image.fromarray(draw_face())
    for person in range(20):
        (folder / "faces" / f"person{person}").mkdir(parents=True)
        tinted = Image.blend(face, blobs(face.width), 0.3)
        for number in range(50 if HAS_GPU else 6):
            photograph = Image.blend(tinted, blobs(face.width), 0.3)
            photograph.save(folder / "faces" / f"person{person}" / f"{number}.png")


def list_parts(data: Path) -> list[Part]:
    """Return what to run. The parts have 440 seconds in all."""
    tests = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", "--tb=short", "-m", "gpu"]
    parts = [
        Part("The device", [*NOSE, "check"], 60),
        Part("The device tests", [*tests, ROOT / "tests"], 150),
        Part("Speed", [sys.executable, ROOT / "benchmarks" / "speed", data, "gpu"], 80),
    ]
    options_by_task = {
        "classification": ["--data", data / "faces", "--model", "wrn-28-2", "--image-size", "32"],
        "face": ["--data", data / "faces"],
        "textdet": [],
    }
    for task, options in options_by_task.items():
        length = ["--epochs", "3" if HAS_GPU else "1", "--set", "train.min_epoch_size=0"]
        command = [*NOSE, "run", "--task", task, *options, *length, "--out", data / task]
        parts.append(Part(f"Training: {task}", command, 50))
    return parts


def run(part: Part, seconds: float) -> tuple[str, str]:
    """Run a part for at most this long, and return how it ended and what it printed."""
    with subprocess.Popen(
        part.command, cwd=ROOT, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, errors="replace"
    ) as process:
        try:
            output, _ = process.communicate(timeout=max(0, seconds))
        except subprocess.TimeoutExpired:
            return "ran out of time", stop(process)
    return "passed" if process.returncode == 0 else "failed", output


def stop(process: subprocess.Popen) -> str:
    """End a process and return its output. After Ctrl-C, pytest still prints the failures so far."""
    if sys.platform != "win32":
        process.send_signal(signal.SIGINT)
    with suppress(subprocess.TimeoutExpired):
        return process.communicate(timeout=SECONDS_TO_STOP)[0]
    process.kill()
    return process.communicate()[0]


def without_paths(output: str, data: Path) -> str:
    """Shorten this machine's paths, since the report is meant to be passed on."""
    for path, name in ((data, "DATA"), (ROOT.resolve(), "."), (Path.home(), "~")):
        output = re.sub(rf"{re.escape(str(path))}\b", name, output)
    return output.strip()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path, nargs="?", default=Path("gpu-report.md"))
    file = parser.parse_args().file
    deadline = time.monotonic()
    device = torch.cuda.get_device_name() if HAS_GPU else "no GPU, so this is only a rehearsal"
    sections = [f"# GPU report: {device}\n\nAll the images are generated."]
    outcomes = []
    with TemporaryDirectory() as folder:
        data = Path(folder)
        write_data(data)
        for part in list_parts(data):
            start = time.monotonic()
            deadline += part.seconds
            outcome, output = run(part, deadline - start)
            heading = f"{part.title}: {outcome}, in {time.monotonic() - start:.0f} s"
            print(heading, flush=True)
            outcomes.append(outcome)
            sections.append(f"## {heading}\n\n```\n{without_paths(output, data)}\n```")
            file.write_text("\n\n".join(sections) + "\n", encoding="utf-8")
    print(f"Wrote {file}.")
    sys.exit(set(outcomes) != {"passed"})


if __name__ == "__main__":
    main()
