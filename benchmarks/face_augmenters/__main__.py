"""Measure whether the ops age, expression and pose keep a face's identity, do their job, and cost little.

python benchmarks/face_augmenters DATA WORK [--only age expression pose cost]

DATA holds lfw, ages, expressions, face-models and faces-train. WORK keeps the trained judges.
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

VERIFICATION_THRESHOLD = 1.39  # the reference recogniser's best on LFW
POSE_MAGNITUDES = (-1, -0.8, -0.4, 0.4, 0.8, 1)  # The sign is the direction of the turn.
FACE_OPS = ["age", "expression", "pose"]
EMBEDDING_BATCH_SIZE = 16
WARM_UP_STEPS = 3  # The first training steps compile kernels and load networks.


class People:
    """Random people, each with one photograph to edit and another to verify it against."""

    def __init__(self, pairs_path: Path, recogniser_path: Path, count: int) -> None:
        pairs = open_pairs(pairs_path)
        pair_by_person = {}
        for first, second in pairs.rows[pairs.same].tolist():
            person = pairs.images[first].full_path.parent
            pair_by_person[person] = (first, second)
        chosen = np.random.default_rng(0).permutation(list(pair_by_person.values()))[:count]
        self.faces = np.stack([read_aligned(pairs.images[index]) for index in chosen[:, 0]])
        references = np.stack([read_aligned(pairs.images[index]) for index in chosen[:, 1]])
        self._recogniser = OnnxRecogniser(recogniser_path)
        self._reference_embeddings = self._embed(references)

    def edit(
        self, op: str, magnitude: float = 1, *, choice: str | None = None, sign: int | None = None
    ) -> np.ndarray:
        """Return everyone's face after this op."""
        return np.stack([apply_op(op, face, magnitude, choice=choice, sign=sign) for face in self.faces])

    def verified_fraction(self, faces: np.ndarray) -> float:
        """Return the fraction of these faces that still match their person's other photograph."""
        distances = squared_distances(self._embed(faces), self._reference_embeddings)
        return (distances < VERIFICATION_THRESHOLD).mean()

    def format_cells(self, faces: np.ndarray) -> list[str]:
        """Return a table's "verified" and "change". The change is in grey levels, over a face's middle."""
        differences = np.abs(faces - self.faces.astype(int))
        change = differences[:, 32:104, 24:88].mean()
        return [f"{self.verified_fraction(faces):.3f}", f"{change:.1f}"]

    def _embed(self, faces: np.ndarray) -> np.ndarray:
        embeddings = []
        for start in range(0, len(faces), EMBEDDING_BATCH_SIZE):
            batch = faces[start : start + EMBEDDING_BATCH_SIZE]
            embeddings.append(self._recogniser.embed_with_mirror(batch))
        return np.concatenate(embeddings)


def degrade(faces: np.ndarray) -> np.ndarray:
    """Blur the faces and compress them as JPEG, so that a judge sees only what a person could."""
    degraded = []
    for face in faces:
        blurred_bgr = cv2.GaussianBlur(face[..., ::-1], (0, 0), sigmaX=0.8)
        _, jpeg = cv2.imencode(".jpg", blurred_bgr, [cv2.IMWRITE_JPEG_QUALITY, 75])
        decoded = cv2.imdecode(jpeg, cv2.IMREAD_COLOR_RGB)
        assert decoded is not None
        degraded.append(decoded)
    return np.stack(degraded)


def measure_age(people: People, data: Path, work: Path) -> None:
    """Print how old the faces look after each choice of the `age` op."""
    judge = judges.make_age_judge(data / "ages", work)
    edits = {"unedited": people.faces}
    for choice in find_op("age").choices:
        edits[choice] = people.edit("age", choice=choice)
    rows = [["age", "verified", "change", "judged age"]]
    for name, faces in edits.items():
        judged_age = judge(degrade(faces)).mean()
        rows.append([name, *people.format_cells(faces), f"{judged_age:.1f}"])
    print_table(rows)


def measure_expression(people: People, data: Path, work: Path, detector: Detector) -> None:
    """Print how much likelier the judge finds each expression after the op has been asked for it."""
    judge = judges.make_expression_judge(data / "expressions", work, detector)
    before = judge(degrade(people.faces)).mean(0)
    rows = [["expression", "magnitude", "verified", "change", "rise in probability"]]
    for expression, magnitude in product(find_op("expression").choices, (0.8, 1)):
        faces = people.edit("expression", magnitude, choice=expression)
        after = judge(degrade(faces)).mean(0)
        index = judges.EXPRESSIONS.index(expression)
        rise = after[index] - before[index]
        rows.append([expression, str(magnitude), *people.format_cells(faces), f"{rise:.2f}"])
    print_table(rows)


def measure_pose(people: People, data: Path, detector: Detector) -> None:
    """Print how far the faces turn, beside the angle that the `pose` op was asked for."""
    judge = judges.make_yaw_judge(data / "face-models" / "canonical_face_model.obj", detector)
    before = judge(degrade(people.faces))
    max_angle = find_op("pose").limit
    assert max_angle is not None
    angles = np.multiply(POSE_MAGNITUDES, max_angle)
    yaws = []
    rows = [["pose", "verified", "change", "judged turn"]]
    for magnitude, angle in zip(POSE_MAGNITUDES, angles, strict=True):
        faces = people.edit("pose", abs(magnitude), sign=1 if magnitude > 0 else -1)
        after = judge(degrade(faces))
        yaws.append(after)
        rows.append([f"{angle:.1f}", *people.format_cells(faces), f"{np.nanmean(after - before):.1f}"])
    print_table(rows)

    requested = np.repeat(angles, len(before))
    print_linear_fit("change of yaw", requested, np.ravel(np.array(yaws) - before))
    print_linear_fit("yaw itself", requested, np.ravel(yaws))


def print_linear_fit(title: str, requested: np.ndarray, judged: np.ndarray) -> None:
    """Print how well the judged angles follow the requested ones. NaN means that no face was found."""
    found = ~np.isnan(judged)
    slope, _ = np.polyfit(requested[found], judged[found], 1)
    correlation = np.corrcoef(requested[found], judged[found])[0, 1]
    print(f"{title}: correlation {correlation:.3f}, slope {slope:.2f}; no face found in {(~found).sum()}")


def measure_cost(data: Path, steps: int = 40) -> None:
    """Time training steps of the first stage, with and without the three ops by turns."""
    recipe = load_recipe("face", {"augment.schedule": "nose"})
    job = find_task("face").open(recipe, data / "faces-train", [])
    model = job.build_model(fresh=True).to(memory_format=torch.channels_last)
    optimizer = torch.optim.AdamW(model.parameters(), foreach=True)
    epochs = Epochs(count=1, samples=job.train_size, batch_size=job.recipe.train.batch_size, seed=0)

    def time_step(augment: Augment, step: int) -> float:
        start = time.perf_counter()
        order = next(epochs.orders(augment, first_step=step))
        batch = job.batch(order.samples, order.plans, augment)
        batch = job.on_device(batch, order, augment)
        optimizer.zero_grad()
        losses = job.losses(model, batch)
        torch.stack(list(losses.values())).sum().backward()
        optimizer.step()
        return time.perf_counter() - start

    all_ops = Augment(job.recipe)
    other_ops = Augment(job.recipe, exclude_ops=FACE_OPS)
    seconds = [(time_step(all_ops, step), time_step(other_ops, step)) for step in range(steps)]
    with_ops, without = np.mean(seconds[WARM_UP_STEPS:], axis=0)
    print(
        f"A step takes {with_ops:.3f} s with the ops and {without:.3f} s without: {with_ops / without:.2f}×"
    )


def parse_args() -> argparse.Namespace:
    parts = [*FACE_OPS, "cost"]
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    parser.add_argument("--pairs", type=Path, help="Other faces than LFW's, for choosing settings on")
    parser.add_argument("--people", type=int, default=300)
    return parser.parse_args()


def main() -> None:
    args = parse_args()
    args.work.mkdir(parents=True, exist_ok=True)
    models = args.data / "face-models"
    detector = open_detector(str(models / "yunet_n_320_320.onnx"), threshold=0.5)
    people = People(args.pairs or args.data / "lfw", models / "reference-recogniser.onnx", args.people)
    print(f"{len(people.faces)} people, of whom {people.verified_fraction(people.faces):.3f} verify unedited")
    for part in args.only:
        print()
        if part == "age":
            measure_age(people, args.data, args.work)
        elif part == "expression":
            measure_expression(people, args.data, args.work, detector)
        elif part == "pose":
            measure_pose(people, args.data, detector)
        else:
            measure_cost(args.data)


if __name__ == "__main__":
    main()
