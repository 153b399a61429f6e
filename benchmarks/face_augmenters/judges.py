"""Models that judge a face's age, expression and yaw. They share no network and no code with the ops."""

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
from torchvision.transforms import InterpolationMode, v2

from nose_core.base.console import logger, track
from nose_core.data.image_files import images_in
from nose_core.data.images import read_image
from nose_tasks.face.align import align
from nose_tasks.face.detectors import Detector

# Takes N×112×112×3 aligned faces, and returns a judgement of each.
Judge = Callable[[np.ndarray], np.ndarray]
Loss = Callable[[Tensor, Tensor], Tensor]

EXPRESSIONS = ("angry", "disgusted", "fearful", "happy", "neutral", "sad", "surprised")
_EPOCHS = 5
_BATCH_SIZE = 32
_HELD_OUT_FACES = 300
# The age network predicts (years - _AGE_MEAN) / _AGE_SCALE.
_AGE_MEAN = 35
_AGE_SCALE = 15
# Each of the detector's five landmarks lies midway between two vertices of MediaPipe's mesh.
# They are each eye's two corners, the tip of the nose, and the corners of the mouth.
_LANDMARK_VERTICES = ((33, 133), (362, 263), (4, 4), (61, 61), (291, 291))


class JudgeNetwork(nn.Module):
    """A fine-tuned ResNet-18 that sees only the middle of a face, and so never its data's black margins."""

    def __init__(self, outputs: int, *, grey: bool) -> None:
        super().__init__()
        self.grey = grey
        self.network = timm.create_model("resnet18.a1_in1k", pretrained=True, num_classes=outputs)

    def forward(self, faces: Tensor) -> Tensor:
        middle = faces[..., 28:108, 16:96] / 64 - 1.8  # This is close to ImageNet's normalisation.
        if self.grey:
            # Make every face as grey and as coarse as those that the network is trained on.
            coarse = F.avg_pool2d(middle.mean(1, keepdim=True), 2)
            middle = F.interpolate(coarse, 80, mode="bilinear")
        inputs = middle.expand(-1, 3, -1, -1).contiguous(memory_format=torch.channels_last)
        with torch.autocast("cpu", enabled=torch.ops.mkldnn._is_mkldnn_bf16_supported()):
            return self.network(inputs).float()

    @torch.no_grad()
    def predict(self, faces: np.ndarray) -> Tensor:
        """Return the outputs for N×H×W×3 faces."""
        self.eval()
        return torch.cat([self(batch) for batch in _to_tensor(faces).split(64)])


def make_age_judge(data: Path, cache: Path) -> Judge:
    """Return a judge of age in years, trained on faces whose files are named AGE_*."""
    files = images_in(data)
    faces = np.stack([read_image(file, upright=True) for file in files])
    ages = torch.tensor([float(file.full_path.name.partition("_")[0]) for file in files])
    labels = (ages[:, None] - _AGE_MEAN) / _AGE_SCALE
    network = JudgeNetwork(1, grey=False)
    held_out = _load_or_train(network, faces, labels, F.l1_loss, cache / "age-judge.safetensors")

    def judge(faces: np.ndarray) -> np.ndarray:
        return (_AGE_MEAN + _AGE_SCALE * network.predict(faces)[:, 0]).numpy()

    error = np.abs(judge(faces[held_out]) - ages[held_out].numpy()).mean()
    logger.info(f"The age judge is off by {error:.1f} years on {len(held_out)} held-out faces.")
    return judge


def make_expression_judge(data: Path, cache: Path, detector: Detector) -> Judge:
    """Return a judge that gives a probability for each of `EXPRESSIONS`, trained on class folders."""
    aligned_file = cache / "expressions.npz"
    if not aligned_file.exists():
        _save_aligned_faces(data, detector, aligned_file)
    stored = np.load(aligned_file)
    faces = stored["faces"]
    _, class_indices = np.unique(stored["names"], return_inverse=True)
    labels = torch.from_numpy(class_indices)

    network = JudgeNetwork(len(EXPRESSIONS), grey=True)
    held_out = _load_or_train(network, faces, labels, F.cross_entropy, cache / "expression-judge.safetensors")
    predictions = network.predict(faces[held_out]).argmax(1)
    accuracy = (predictions == labels[held_out]).float().mean()
    logger.info(f"The expression judge is right on {accuracy:.0%} of {len(held_out)} held-out faces.")
    return lambda faces: network.predict(faces).softmax(1).numpy()


def _save_aligned_faces(data: Path, detector: Detector, out: Path) -> None:
    """Save each face that the detector finds in these class folders, aligned, and the name of its class."""
    border = 64  # Each face fills its picture, and the detector needs room around it.
    faces = []
    names = []
    for file in track(images_in(data), "aligning"):
        image = cv2.resize(read_image(file, upright=True), (192, 192), interpolation=cv2.INTER_CUBIC)
        _, landmarks, confidences = detector(_add_border(image, border))
        if len(confidences) > 0:
            faces.append(align(image, landmarks[confidences.argmax()] - border))
            names.append(file.full_path.parent.name)
    np.savez(out, faces=faces, names=names)


def make_yaw_judge(mesh: Path, detector: Detector) -> Judge:
    """Return a judge of yaw in degrees, which gives NaN where it finds no face.

    It picks the view of MediaPipe's face that best fits the detector's landmarks. Points are complex numbers,
    so that the size of a dot product measures the fit whatever the face's scale and roll.
    """
    yaws, views = _project_landmarks(mesh)

    def estimate_yaw(face: np.ndarray) -> float:
        boxes, landmarks, _ = detector(_add_border(face[..., ::-1], 56))
        if len(boxes) == 0:
            return np.nan
        widest = (boxes[:, 2] - boxes[:, 0]).argmax()
        points = landmarks[widest] @ np.array([1, 1j])
        fits = np.abs(views.conj() @ (points - points.mean()))
        return yaws[fits.argmax()]

    return lambda faces: np.array([estimate_yaw(face) for face in faces], float)


def _project_landmarks(mesh: Path) -> tuple[np.ndarray, np.ndarray]:
    """View an OBJ mesh from a grid of yaws and pitches.

    Returns:
        Each view's yaw, and its five landmarks as complex numbers, centred and scaled to a norm of 1.
    """
    vertex_lines = [
        line.removeprefix("v ") for line in mesh.read_text().splitlines() if line.startswith("v ")
    ]
    landmarks = np.loadtxt(vertex_lines)[_LANDMARK_VERTICES, :].mean(1)
    yaws, pitches = np.meshgrid(np.arange(-85, 86), np.arange(-40, 41, 2))
    angles = np.column_stack([yaws.ravel(), pitches.ravel()])
    rotated = Rotation.from_euler("yx", angles, degrees=True).as_matrix() @ landmarks.T
    views = rotated[:, 0] - 1j * rotated[:, 1]  # y points up in the mesh, and down in an image.
    views -= views.mean(1, keepdims=True)
    views /= np.linalg.norm(views, axis=1, keepdims=True)
    return yaws.ravel(), views


def _add_border(image: np.ndarray, width: int) -> np.ndarray:
    return cv2.copyMakeBorder(image, width, width, width, width, cv2.BORDER_CONSTANT)


def _to_tensor(faces: np.ndarray) -> Tensor:
    return torch.from_numpy(faces).permute(0, 3, 1, 2)


def _load_or_train(
    network: nn.Module, faces: np.ndarray, labels: Tensor, loss: Loss, file: Path
) -> np.ndarray:
    """Load the network's weights from `file`, or train and save them. Return the held-out faces' indices."""
    torch.manual_seed(0)
    held_out, train_indices = torch.randperm(len(faces)).tensor_split([_HELD_OUT_FACES])
    if file.exists():
        network.load_state_dict(load_file(file))
    else:
        _train(network, _to_tensor(faces)[train_indices], labels[train_indices], loss, name=file.stem)
        save_file({key: value.contiguous() for key, value in network.state_dict().items()}, file)
    return held_out.numpy()


def _train(network: nn.Module, faces: Tensor, labels: Tensor, loss: Loss, name: str) -> None:
    """Fine-tune the network, with random flips, small warps and changes of brightness."""
    warp = v2.RandomAffine(
        degrees=8, translate=(0.04, 0.04), scale=(0.94, 1.08), interpolation=InterpolationMode.BILINEAR
    )
    transform = v2.Compose([v2.RandomHorizontalFlip(), warp])
    batches: list[Tensor] = []
    for _ in range(_EPOCHS):
        batches += torch.randperm(len(faces)).split(_BATCH_SIZE)[:-1]  # The last batch may be short.
    optimizer = torch.optim.AdamW(network.parameters(), weight_decay=0.05, fused=True)
    scheduler = torch.optim.lr_scheduler.OneCycleLR(optimizer, 1.5e-3, total_steps=len(batches))
    for indices in track(batches, f"training {name}"):
        # torchvision draws once for each call, so each group of four faces gets a call of its own.
        augmented = torch.cat([transform(group) for group in faces[indices].split(4)])
        brightness = 0.7 + 0.6 * torch.rand(len(indices), 1, 1, 1)
        optimizer.zero_grad()
        loss(network(augmented * brightness), labels[indices]).backward()
        optimizer.step()
        scheduler.step()
