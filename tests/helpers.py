"""Small inputs that many tests need."""

import io
import multiprocessing
import os
import re
import struct
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

from nose_core.cli import main

ROOT = Path(__file__).parents[1]
NOSE = [sys.executable, "-m", "nose_core"]
needs_gpu = pytest.mark.gpu  # conftest.py skips these where there is none
needs_safe_pickles = pytest.mark.skipif(torch.__version__ < "2.6", reason="this torch is refused pickles")


def start_nose(*arguments, launcher=NOSE, **options):
    """In a session of its own, so that a signal to its group spares the tests."""
    command = [*launcher, *map(str, arguments)]
    return subprocess.Popen(command, stderr=subprocess.PIPE, text=True, start_new_session=True, **options)


def run_nose(*arguments, **options):
    """Its exit status and messages. Only with a `launcher` is it a new interpreter, which takes seconds."""
    if "launcher" in options or "forkserver" not in multiprocessing.get_all_start_methods():
        process = start_nose(*arguments, **options)
        errors = process.communicate(timeout=300)[1]
        return process.returncode, errors
    server = multiprocessing.get_context("forkserver")
    server.set_forkserver_preload(["nose_core.training.run", "torch._dynamo"])
    with tempfile.NamedTemporaryFile() as errors:
        place = options.get("cwd", Path.cwd()), dict(options.get("env", os.environ))
        process = server.Process(
            target=_as_the_command, args=(list(map(str, arguments)), errors.name, *place)
        )
        process.start()
        process.join(300)
        return process.exitcode, errors.read().decode()


def _as_the_command(arguments, errors, folder, variables):
    os.setsid()
    os.chdir(folder)
    os.environ.update(variables)
    os.dup2(os.open(errors, os.O_WRONLY | os.O_APPEND), 2)
    multiprocessing.set_start_method("fork", force=True)
    main(arguments)


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)


def run_the_docs_on(run, page, **given):
    """Run the page's example that opens a trained run, on this one. Returns its variables."""
    [code] = [
        block for block in blocks(ROOT / "docs" / "reference" / page, "python") if '.open("runs/' in block
    ]
    exec(re.sub(r'"runs/\w+"', "run", code), variables := given | {"run": run})
    return variables


def noise(height=48, width=80, seed=0):
    return np.random.default_rng(seed).integers(0, 256, (height, width, 3), np.uint8)


def scenery(height, width, seed=0):
    """Smooth blobs, which survive resizing and JPEG as a photograph does."""
    return np.array(Image.fromarray(noise(5, 5, seed)).resize((width, height), Image.Resampling.BICUBIC))


def uneven(count, height, width):
    """Noise of several contrasts, down to one flat colour."""
    images = [
        noise(height, width, seed) // (1, 3, 40, 255)[seed % 4] + seed % 4 * 20 for seed in range(count)
    ]
    return torch.from_numpy(np.stack(images)).permute(0, 3, 1, 2)


def box(x, y, width, height, degrees=0):
    """A rectangle about (x, y), turned counter-clockwise on screen; its corners run clockwise."""
    cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    corners = np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]]) * [width / 2, height / 2]
    return np.array([[x + u * cos + v * sin, y - u * sin + v * cos] for u, v in corners])


def write_files(root, files):
    """Into a folder or a zip. Text is written as UTF-8, byte for byte."""
    contents = {name: text.encode() if isinstance(text, str) else text for name, text in files.items()}
    root.parent.mkdir(parents=True, exist_ok=True)
    if root.suffix == ".zip":
        with zipfile.ZipFile(root, "w", zipfile.ZIP_DEFLATED) as archive:
            for name, content in contents.items():
                archive.writestr(name, content)
        return root
    root.mkdir(exist_ok=True)
    for name, content in contents.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content)
    return root


def image_bytes(image=None, format="JPEG", **options):
    stream = io.BytesIO()
    Image.fromarray(noise(64, 96) if image is None else image).save(stream, format, **options)
    return stream.getvalue()


def torchrun(processes):
    """Meeting on a free port of this machine."""
    meeting = ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    return [sys.executable, "-m", "torch.distributed.run", f"--nproc-per-node={processes}", *meeting]


MAGIC = struct.pack("<I", 0xCED7230A)


def write_records(folder, records):
    """MXNet's RecordIO, from {key: (labels, content)}. A record is cut at each magic number in it."""
    data, index = bytearray(), []
    for key, (labels, content) in records.items():
        index.append(f"{key}\t{len(data)}\n")
        many = isinstance(labels, list)
        header = struct.pack("<IfQQ", len(labels) if many else 0, 0 if many else labels, key, 0)
        whole = header + (struct.pack(f"<{len(labels)}f", *labels) if many else b"") + content
        cuts = [found.start() for found in re.finditer(re.escape(MAGIC), whole) if found.start() % 4 == 0]
        parts = [whole[start + 4 : end] for start, end in zip([-4, *cuts], [*cuts, None], strict=True)]
        for kind, part in zip([1, *[2] * (len(parts) - 2), 3] if cuts else [0], parts, strict=True):
            data += MAGIC + struct.pack("<I", kind << 29 | len(part)) + part + bytes(-len(part) % 4)
    return write_files(folder, {"train.rec": bytes(data), "train.idx": "".join(index)}) / "train.rec"


def face_bytes(colour=(255, 0, 0), side=112):
    """One flat colour, at the size of an aligned face."""
    return image_bytes(np.full((side, side, 3), colour, np.uint8), "PNG")


GREY = np.full((8, 8, 3), 200, np.uint8)


class Greys:
    """One pixel of `GREY` after each of two transforms. A spawned worker can import it from here."""

    def __init__(self, vision, theirs):
        self.vision = vision
        self.theirs = theirs

    def __len__(self):
        return 4

    def __getitem__(self, index):
        return self.vision(GREY)[0, 0, 0], self.theirs(image=GREY)["image"][0, 0, 0]
