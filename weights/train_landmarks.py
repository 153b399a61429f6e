"""Train landmarks.safetensors on aligned faces whose landmarks are model-labelled by a detector.

python weights/train_landmarks.py FACES DETECTOR OUT.safetensors

Profiles must be in folders called `profile`, as CFP's are.
"""

import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from safetensors.torch import save_file
from torch import Tensor
from torch.nn import functional as F

from nose_core.base.console import logger, track
from nose_core.data.image_files import images_in
from nose_tasks.face.augmenters.landmarks import Landmarks
from nose_tasks.face.data.aligned import read_aligned
from nose_tasks.face.detectors import open_detector
from nose_tasks.face.recipe import FACE_SIZE

STEPS = 4000
BATCH_SIZE = 64
HELD_OUT = 500  # This many faces, the last ones, are not trained on.
DETECTION_THRESHOLD = 0.5
MAX_JITTER = 0.08
MIRRORED_ORDER = [1, 0, 2, 4, 3]  # A mirror swaps the eyes, and the corners of the mouth.


class LabelledFaces(NamedTuple):
    """Aligned faces, and what the network should predict for them."""

    faces: Tensor  # N×3×SIDE×SIDE uint8 RGB
    points: Tensor  # N×5×2, as (x, y) in pixels
    is_profile: Tensor  # N floats, each 0 or 1


def label_faces(folder: Path, detector_name: str) -> LabelledFaces:
    """Label the folder's faces with a detector's landmarks, keeping those in which it finds just one face."""
    detect = open_detector(detector_name, DETECTION_THRESHOLD)
    border = FACE_SIZE // 2  # Detectors expect some surroundings.
    faces = []
    points = []
    is_profile = []
    for file in track(images_in(folder), "labelling"):
        face = read_aligned(file)
        padded_bgr = np.pad(face[..., ::-1], [(border, border), (border, border), (0, 0)])
        landmarks = detect(padded_bgr).landmarks
        if len(landmarks) == 1:
            faces.append(face)
            points.append(landmarks[0] - border)
            is_profile.append(file.full_path.parent.name == "profile")
    return LabelledFaces(
        faces=torch.from_numpy(np.stack(faces)).permute(0, 3, 1, 2),
        points=torch.from_numpy(np.stack(points)).float(),
        is_profile=torch.tensor(is_profile).float(),
    )


def augment(faces: Tensor, points: Tensor) -> tuple[Tensor, Tensor]:
    """Mirror half of the batches, and jitter each face's alignment and lighting.

    Args:
        faces: N×3×H×W uint8 RGB faces.
        points: Their N×5×2 landmarks, as (x, y) in pixels.

    Returns:
        The faces in grey, as N×1×H×W floats from 0 to 255, and the landmarks, moved to match.
    """
    if torch.rand(()) < 0.5:
        faces = faces.flip(3)
        points = points[:, MIRRORED_ORDER] * torch.tensor([-1, 1]) + torch.tensor([FACE_SIZE, 0])
    zoom, rotation, shift_x, shift_y, lighting = MAX_JITTER * (2 * torch.rand(5, len(faces)) - 1)

    # These N×2×3 matrices map the result to the source, in coordinates from -1 to 1.
    to_source = torch.stack([1 + zoom, -rotation, shift_x, rotation, 1 + zoom, shift_y], 1).view(-1, 2, 3)
    grey = faces[:, 1:2].float()  # The network sees only grey, for which the green channel stands in.
    grid = F.affine_grid(to_source, list(grey.shape), align_corners=False)
    warped = F.grid_sample(grey, grid, align_corners=False)

    # The points move the other way, from the source to the result.
    linear = to_source[..., :2]
    translation = to_source[:, None, :, 2]
    source_points = 2 * points / FACE_SIZE - 1
    warped_points = (source_points - translation) @ linear.inverse().mT

    gamma = (5 * lighting).exp()[:, None, None, None]
    return 255 * (warped / 255) ** gamma, (warped_points + 1) * FACE_SIZE / 2


def train(data: LabelledFaces) -> Landmarks:
    """Train a new network to find a face's five landmarks and tell if it is a profile, holding some out."""
    network = Landmarks()
    optimizer = torch.optim.AdamW(network.parameters(), weight_decay=0.05)
    scheduler = torch.optim.lr_scheduler.OneCycleLR(optimizer, max_lr=3e-3, total_steps=STEPS)
    for _ in track(range(STEPS), "training"):
        rows = torch.randint(len(data.faces) - HELD_OUT, (BATCH_SIZE,))
        inputs, target_points = augment(data.faces[rows], data.points[rows])
        optimizer.zero_grad()
        points, profile_logits = network(inputs)
        points_loss = F.l1_loss(points, target_points)
        profile_loss = F.binary_cross_entropy_with_logits(profile_logits, data.is_profile[rows])
        (points_loss + profile_loss).backward()
        optimizer.step()
        scheduler.step()
    return network


def log_held_out_metrics(network: Landmarks, data: LabelledFaces) -> None:
    """Log the landmarks' median error, and the accuracy on profiles, for the held-out faces."""
    network.eval()
    with torch.no_grad():
        points, profile_logits = network(data.faces[-HELD_OUT:])
    median_error = (points - data.points[-HELD_OUT:]).norm(dim=2).median()
    is_correct = (profile_logits > 0) == data.is_profile[-HELD_OUT:]
    accuracy = is_correct.float().mean()
    logger.info(
        f"On the last faces, held out: median error {median_error:.1f} pixels; "
        f"profile or not, {accuracy:.1%} right."
    )


def main(folder: str, detector_name: str, out: str) -> None:
    """Label the faces, train the network, and save its weights in half precision.

    Args:
        folder: The folder of aligned faces.
        detector_name: The face detector whose landmarks are the labels.
        out: The safetensors file to write.
    """
    torch.manual_seed(0)
    data = label_faces(Path(folder), detector_name)
    network = train(data)
    log_held_out_metrics(network, data)
    save_file({key: value.half() for key, value in network.state_dict().items()}, out)


if __name__ == "__main__":
    main(*sys.argv[1:])
