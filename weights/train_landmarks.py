"""Makes landmarks.safetensors, from aligned faces whose landmarks are model-labelled by a detector.

python weights/train_landmarks.py FACES DETECTOR OUT.safetensors

Profiles must be in folders called `profile`, as CFP's are.
"""

import sys
from pathlib import Path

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
from nose_tasks.face.recipe import SIDE

STEPS, BATCH, HELD_OUT = 4000, 64, 500


def labelled(folder: Path, detector_name: str) -> tuple[Tensor, ...]:
    detect, examples = open_detector(detector_name, 0.5), []
    border = SIDE // 2  # detectors expect some surroundings
    for file in track(images_in(folder), "labelling"):
        face = read_aligned(file)
        found = detect(np.pad(face[..., ::-1], [(border, border), (border, border), (0, 0)])).landmarks
        if len(found) == 1:
            examples.append((face, found[0] - border, file.place.parent.name == "profile"))
    faces, points, profiles = (torch.from_numpy(np.stack(part)) for part in zip(*examples, strict=True))
    return faces.permute(0, 3, 1, 2), points.float(), profiles.float()


def varied(faces: Tensor, points: Tensor) -> tuple[Tensor, Tensor]:
    """Mirrored, lit and aligned a little differently."""
    if torch.rand(()) < 0.5:
        faces = faces.flip(3)
        points = points[:, [1, 0, 2, 4, 3]] * torch.tensor([-1, 1]) + torch.tensor([SIDE, 0])
    zoom, turn, across, down, gamma = 0.08 * (2 * torch.rand(5, len(faces)) - 1)
    to_source = torch.stack([1 + zoom, -turn, across, turn, 1 + zoom, down], 1).view(-1, 2, 3)
    faces = faces[:, 1:2].float()  # the network sees only grey
    faces = F.grid_sample(faces, F.affine_grid(to_source, list(faces.shape), False), align_corners=False)
    points = (2 * points / SIDE - 1 - to_source[:, None, :, 2]) @ to_source[..., :2].inverse().mT
    return 255 * (faces / 255) ** (5 * gamma).exp()[:, None, None, None], (points + 1) * SIDE / 2


def main(folder: str, detector_name: str, out: str) -> None:
    torch.manual_seed(0)
    faces, points, profiles = labelled(Path(folder), detector_name)
    network = Landmarks()
    optimizer = torch.optim.AdamW(network.parameters(), weight_decay=0.05)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 3e-3, total_steps=STEPS)
    for _ in track(range(STEPS), "training"):
        rows = torch.randint(len(faces) - HELD_OUT, (BATCH,))
        inputs, targets = varied(faces[rows], points[rows])
        optimizer.zero_grad()
        found, log_odds = network(inputs)
        (F.l1_loss(found, targets) + F.binary_cross_entropy_with_logits(log_odds, profiles[rows])).backward()
        optimizer.step()
        schedule.step()
    with torch.no_grad():
        found, log_odds = network.eval()(faces[-HELD_OUT:])
    pixels = (found - points[-HELD_OUT:]).norm(dim=2).median()
    right = ((log_odds > 0) == profiles[-HELD_OUT:]).float().mean()
    logger.info(
        f"On the last faces, held out: median error {pixels:.1f} pixels; profile or not, {right:.1%} right."
    )
    save_file({key: value.half() for key, value in network.state_dict().items()}, out)


if __name__ == "__main__":
    main(*sys.argv[1:])
