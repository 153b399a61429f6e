"""Judges of age, expression and yaw. They share no network and no code with the ops."""

import re
from collections.abc import Callable
from pathlib import Path

import cv2
import numpy as np
import timm
import torch
from safetensors.torch import load_file, save_file
from scipy.spatial.transform import Rotation
from torch import Tensor, nn
from torch.nn import functional as F
from torchvision.transforms import v2

from nose_core.base.console import logger, track
from nose_core.data.image_files import images_in
from nose_core.data.images import read_image
from nose_tasks.face.align import align
from nose_tasks.face.detectors import Detector

EXPRESSIONS = ("angry", "disgusted", "fearful", "happy", "neutral", "sad", "surprised")
_EPOCHS, _BATCH, _HELD_OUT = 5, 32, 300
# In MediaPipe's mesh: each eye's two corners, the tip of the nose, and the corners of the mouth.
_VERTICES = ((33, 133), (362, 263), (4, 4), (61, 61), (291, 291))


class Judge(nn.Module):
    """A fine-tuned ResNet-18 that sees the middle of a face, so never the black margins of its data."""

    def __init__(self, outputs: int, grey: bool) -> None:
        super().__init__()
        self.grey = grey
        self.network = timm.create_model("resnet18.a1_in1k", pretrained=True, num_classes=outputs)

    def forward(self, faces: Tensor) -> Tensor:
        middle = faces[..., 28:108, 16:96] / 64 - 1.8
        if self.grey:  # and as coarse as its data
            middle = F.interpolate(F.avg_pool2d(middle.mean(1, keepdim=True), 2), 80, mode="bilinear")
        inputs = middle.expand(-1, 3, -1, -1).contiguous(memory_format=torch.channels_last)
        with torch.autocast("cpu", enabled=torch.ops.mkldnn._is_mkldnn_bf16_supported()):
            return self.network(inputs).float()

    @torch.no_grad()
    def of(self, faces: np.ndarray) -> Tensor:
        return torch.cat([self.eval()(some) for some in _tensor(faces).split(64)])


def age_judge(data: Path, cache: Path) -> Callable[[np.ndarray], np.ndarray]:
    """In years."""
    files = images_in(data)
    faces = np.stack([read_image(file, upright=True) for file in files])
    ages = torch.tensor([[float(re.split("_", file.full_path.name)[0])] for file in files])
    judge = Judge(1, grey=False)
    held = _fit(judge, faces, (ages - 35) / 15, F.l1_loss, cache / "age-judge.safetensors")
    error = (35 + 15 * judge.of(faces[held]) - ages[held]).abs().mean()
    logger.info(f"The age judge is off by {error:.1f} years on {len(held)} held-out faces.")
    return lambda faces: (35 + 15 * judge.of(faces)[:, 0]).numpy()


def expression_judge(data: Path, cache: Path, detector: Detector) -> Callable[[np.ndarray], np.ndarray]:
    """A probability for each of `EXPRESSIONS`."""
    if not (aligned := cache / "expressions.npz").exists():
        files = images_in(data)
        found = [_aligned(read_image(file, upright=True), detector) for file in track(files, "aligning")]
        names = [
            file.full_path.parent.name for file, face in zip(files, found, strict=True) if face is not None
        ]
        np.savez(aligned, faces=[face for face in found if face is not None], names=names)
    stored = np.load(aligned)
    faces, labels = stored["faces"], torch.from_numpy(np.unique(stored["names"], return_inverse=True)[1])
    judge = Judge(len(EXPRESSIONS), grey=True)
    held = _fit(judge, faces, labels, F.cross_entropy, cache / "expression-judge.safetensors")
    accuracy = (judge.of(faces[held]).argmax(1) == labels[held]).float().mean()
    logger.info(f"The expression judge is right on {accuracy:.0%} of {len(held)} held-out faces.")
    return lambda faces: judge.of(faces).softmax(1).numpy()


def _aligned(face: np.ndarray, detector: Detector) -> np.ndarray | None:
    """With a border, as the face fills its picture."""
    face = cv2.resize(face, (192, 192), interpolation=cv2.INTER_CUBIC)
    _, landmarks, confidences = detector(cv2.copyMakeBorder(face, *[64] * 4, cv2.BORDER_CONSTANT))
    return align(face, landmarks[confidences.argmax()] - 64) if len(confidences) else None


def yaw_judge(mesh: Path, detector: Detector) -> Callable[[np.ndarray], np.ndarray]:
    """In degrees, or NaN: the view of MediaPipe's face that fits the detector's landmarks best."""
    vertices = np.loadtxt([line[2:] for line in mesh.read_text().splitlines() if line.startswith("v ")])
    angles = np.stack(np.meshgrid(np.arange(-85, 86), np.arange(-40, 41, 2)), -1).reshape(-1, 2)
    turned = Rotation.from_euler("yx", angles, degrees=True).as_matrix() @ vertices[_VERTICES, :].mean(1).T
    views = turned[:, 0] - 1j * turned[:, 1]
    views -= views.mean(1, keepdims=True)
    views /= np.linalg.norm(views, axis=1, keepdims=True)

    def yaw(face: np.ndarray) -> float:
        boxes, landmarks, _ = detector(cv2.copyMakeBorder(face[..., ::-1], *[56] * 4, cv2.BORDER_CONSTANT))
        if not len(boxes):
            return np.nan
        points = landmarks[(boxes[:, 2] - boxes[:, 0]).argmax()] @ np.array([1, 1j])
        return angles[np.abs(views.conj() @ (points - points.mean())).argmax(), 0]

    return lambda faces: np.array([yaw(face) for face in faces], float)


def _tensor(faces: np.ndarray) -> Tensor:
    return torch.from_numpy(faces).permute(0, 3, 1, 2)


def _fit(
    judge: Judge, faces: np.ndarray, labels: Tensor, loss: Callable[..., Tensor], file: Path
) -> np.ndarray:
    """Returns the rows that were held out."""
    torch.manual_seed(0)
    held, rows = torch.randperm(len(faces)).tensor_split([_HELD_OUT])
    if file.exists():
        judge.load_state_dict(load_file(file))
        return held.numpy()
    vary = v2.Compose(
        [v2.RandomHorizontalFlip(), v2.RandomAffine(8, (0.04, 0.04), (0.94, 1.08), interpolation=2)]
    )
    batches = [b for _ in range(_EPOCHS) for b in rows[torch.randperm(len(rows))].split(_BATCH)[:-1]]
    optimizer = torch.optim.AdamW(judge.parameters(), weight_decay=0.05, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 1.5e-3, total_steps=len(batches))
    for batch in track(batches, f"training {file.stem}"):
        varied = torch.cat([vary(some) for some in _tensor(faces)[batch].split(4)])
        optimizer.zero_grad()
        loss(judge(varied * (0.7 + 0.6 * torch.rand(len(batch), 1, 1, 1))), labels[batch]).backward()
        optimizer.step()
        schedule.step()
    save_file({key: value.contiguous() for key, value in judge.state_dict().items()}, file)
    return held.numpy()
