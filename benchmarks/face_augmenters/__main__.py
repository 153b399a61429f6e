"""Do the ops age, expression and pose keep a face's identity, do their job, and cost little?

python benchmarks/face_augmenters DATA WORK [--only age expression pose cost]

DATA holds lfw, ages, expressions, face-models and faces-train. WORK keeps the judges.
"""

import argparse
import time
from itertools import product
from pathlib import Path

import cv2
import judges
import numpy as np
import torch

from nose_core import Augment, apply_op
from nose_core.base.console import print_table
from nose_core.base.entry_points import find_task
from nose_core.ops.registry import find_op
from nose_core.recipe import load_recipe
from nose_core.training.batches import Epochs
from nose_tasks.face.data.aligned import read_aligned
from nose_tasks.face.data.pairs import open_pairs
from nose_tasks.face.detectors import Detector, open_detector
from nose_tasks.face.recogniser import OnnxRecogniser
from nose_tasks.face.verification import squared_distances

THRESHOLD = 1.39  # the reference recogniser's best on LFW
TURNS = (-1, -0.8, -0.4, 0.4, 0.8, 1)  # as signed magnitudes
FACE_OPS = ["age", "expression", "pose"]


class People:
    """A photograph of each to edit, and another to verify it against."""

    def __init__(self, pairs_place: Path, recogniser: Path, count: int) -> None:
        pairs = open_pairs(pairs_place)
        genuine = pairs.rows[pairs.same].tolist()
        one_each = list({pairs.images[pair[0]].full_path.parent: pair for pair in genuine}.values())
        chosen = np.random.default_rng(0).permutation(one_each)[:count]
        self.faces, others = (np.stack([read_aligned(pairs.images[i]) for i in side]) for side in chosen.T)
        self.embed = OnnxRecogniser(recogniser).embed_with_mirror
        self.others = self._embedded(others)

    def edited(self, op: str, magnitude: float = 1, **how: object) -> np.ndarray:
        return np.stack([apply_op(op, face, magnitude, **how) for face in self.faces])

    def change(self, faces: np.ndarray) -> str:
        """In grey levels, over the middle of the face."""
        return f"{np.abs(faces - self.faces.astype(int))[:, 32:104, 24:88].mean():.1f}"

    def verified(self, faces: np.ndarray) -> str:
        return f"{(squared_distances(self._embedded(faces), self.others) < THRESHOLD).mean():.3f}"

    def _embedded(self, faces: np.ndarray) -> np.ndarray:
        return np.concatenate([self.embed(faces[start : start + 16]) for start in range(0, len(faces), 16)])


def degraded(faces: np.ndarray) -> np.ndarray:
    """Blurred and saved as JPEG, so that a judge sees only what a person could."""
    blurred = (cv2.GaussianBlur(face[..., ::-1], (0, 0), 0.8) for face in faces)
    files = (cv2.imencode(".jpg", face, [cv2.IMWRITE_JPEG_QUALITY, 75])[1] for face in blurred)
    return np.stack([cv2.imdecode(file, cv2.IMREAD_COLOR_RGB) for file in files])


def age(people: People, data: Path, work: Path) -> None:
    judge = judges.age_judge(data / "ages", work)
    edits = {"unedited": people.faces} | {
        to: people.edited("age", choice=to) for to in find_op("age").choices
    }
    rows = [
        [to, people.verified(faces), people.change(faces), f"{judge(degraded(faces)).mean():.1f}"]
        for to, faces in edits.items()
    ]
    print_table([["age", "verified", "change", "judged age"], *rows])


def expression(people: People, data: Path, work: Path, detector: Detector) -> None:
    judge = judges.expression_judge(data / "expressions", work, detector)
    before = judge(degraded(people.faces)).mean(0)
    rows = [["expression", "magnitude", "verified", "change", "rise in probability"]]
    for to, magnitude in product(find_op("expression").choices, (0.8, 1)):
        faces = people.edited("expression", magnitude, choice=to)
        rise = (judge(degraded(faces)).mean(0) - before)[judges.EXPRESSIONS.index(to)]
        rows.append([to, str(magnitude), people.verified(faces), people.change(faces), f"{rise:.2f}"])
    print_table(rows)


def pose(people: People, data: Path, detector: Detector) -> None:
    judge = judges.yaw_judge(data / "face-models" / "canonical_face_model.obj", detector)
    before, yaws, rows = judge(degraded(people.faces)), [], [["pose", "verified", "change", "judged turn"]]
    angles = np.multiply(TURNS, find_op("pose").limit)
    for turn, angle in zip(TURNS, angles, strict=True):
        faces = people.edited("pose", abs(turn), sign=np.sign(turn))
        yaws.append(judge(degraded(faces)))
        rows.append(
            [
                f"{angle:.1f}",
                people.verified(faces),
                people.change(faces),
                f"{np.nanmean(yaws[-1] - before):.1f}",
            ]
        )
    print_table(rows)
    asked = np.repeat(angles, len(before))
    for name, judged in (("change of yaw", np.ravel(yaws - before)), ("yaw itself", np.ravel(yaws))):
        found = ~np.isnan(judged)
        slope, r = (
            np.polyfit(asked[found], judged[found], 1)[0],
            np.corrcoef(asked[found], judged[found])[0, 1],
        )
        print(f"{name}: correlation {r:.3f}, slope {slope:.2f}; no face found in {(~found).sum()}")


def cost(data: Path, steps: int = 40) -> None:
    """First-stage training steps, with and without the ops by turns."""
    job = find_task("face").open(load_recipe("face", {"augment.schedule": "nose"}), data / "faces-train", [])
    model = job.build_model(fresh=True).to(memory_format=torch.channels_last)
    optimizer = torch.optim.AdamW(model.parameters(), foreach=True)
    augments, seconds = (Augment(job.recipe), Augment(job.recipe, exclude_ops=FACE_OPS)), np.zeros((steps, 2))
    epochs = Epochs(1, job.train_size, job.recipe.train.batch_size, seed=0)
    for step in range(steps):
        for column, augment in enumerate(augments):
            start, order = time.perf_counter(), next(epochs.orders(augment, first_step=step))
            batch = job.on_device(job.batch(order.samples, order.plans, augment), order, augment)
            optimizer.zero_grad()
            sum(job.losses(model, batch).values()).backward()
            optimizer.step()
            seconds[step, column] = time.perf_counter() - start
    with_ops, without = seconds[3:].mean(0)  # the first steps compile and load
    print(
        f"A step takes {with_ops:.3f} s with the ops and {without:.3f} s without: {with_ops / without:.2f}×"
    )


if __name__ == "__main__":
    parts = [*FACE_OPS, "cost"]
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    parser.add_argument("--pairs", type=Path, help="Other faces than LFW's, for choosing settings on")
    parser.add_argument("--people", type=int, default=300)
    given = parser.parse_args()
    data, work, models = given.data, given.work, given.data / "face-models"
    work.mkdir(parents=True, exist_ok=True)
    detector = open_detector(str(models / "yunet_n_320_320.onnx"), 0.5)
    people = People(given.pairs or data / "lfw", models / "reference-recogniser.onnx", given.people)
    print(f"{len(people.faces)} people, of whom {people.verified(people.faces)} verify unedited")
    measure = {
        "age": lambda: age(people, data, work),
        "expression": lambda: expression(people, data, work, detector),
        "pose": lambda: pose(people, data, detector),
        "cost": lambda: cost(data),
    }
    for part in given.only:
        print()
        measure[part]()
