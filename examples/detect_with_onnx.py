"""Find text with an exported detector, using only ONNX Runtime, NumPy and OpenCV.

nose export scene-text --out scene-text.onnx
python examples/detect_with_onnx.py scene-text.onnx photo.jpg

It prints a line for each box: its four corners, and its confidence. This is a short decoder, for one scale.
`Detector` also bridges gaps in a line, and merges several scales.
"""

import json
import sys

import cv2
import numpy as np
import onnxruntime

STRIDE = 4  # The cell in row r and column c stands at the pixel x = 4c, y = 4r.


def pieces_of_cells(geometry: np.ndarray, rows: np.ndarray, columns: np.ndarray, angle: float) -> np.ndarray:
    """Return the N×4×2 boxes that these cells predict, clockwise from the top left of text at this angle."""
    top, right, bottom, left, own_angle = geometry[:, rows, columns]
    along = np.stack([-left, right, right, -left], axis=1)
    down = np.stack([-top, -top, bottom, bottom], axis=1)
    cos = np.cos(own_angle)[:, None]
    sin = np.sin(own_angle)[:, None]
    x = STRIDE * columns[:, None] + along * cos + down * sin
    y = STRIDE * rows[:, None] - along * sin + down * cos

    # A cell may describe the same box a quarter turn on, and then starts from another corner.
    quarter_turns = np.round((own_angle - angle) / (np.pi / 2)).astype(int)
    order = (np.arange(4) + quarter_turns[:, None]) % 4
    return np.take_along_axis(np.stack([x, y], axis=2), order[..., None], axis=1)


def box_of_cells(geometry: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Return the 4×2 box of a word from its cells. Each corner comes from the cells that are near it."""
    top, right, bottom, left, angles = geometry[:, rows, columns]
    height = np.minimum(top + bottom, left + right).mean()
    angle = np.angle(np.exp(4j * angles).sum()) / 4  # the mean, whatever the quarter turns
    pieces = pieces_of_cells(geometry, rows, columns, angle)

    along = STRIDE * (columns * np.cos(angle) - rows * np.sin(angle))
    down = STRIDE * (columns * np.sin(angle) + rows * np.cos(angle))
    corners_along = np.array([along.min(), along.max(), along.max(), along.min()])
    corners_down = np.array([down.min(), down.min(), down.max(), down.max()])
    distances = np.hypot(along[:, None] - corners_along, down[:, None] - corners_down) / height
    weights = np.exp(-(distances**2))[..., None] + 1e-30
    return (weights * pieces).sum(axis=0) / weights.sum(axis=0)


def detect(session: onnxruntime.InferenceSession, image: np.ndarray) -> list[tuple[np.ndarray, float]]:
    """Return the 4×2 corners and the confidence of each box in an H×W×3 uint8 RGB image."""
    settings = session.get_modelmeta().custom_metadata_map
    height, width = image.shape[:2]
    longest = int(settings.get("test_size") or min(max(height, width), int(settings["longest_side"])))
    scale = max(json.loads(settings["scales"])) * longest / max(height, width)
    size = (max(1, round(width * scale)), max(1, round(height * scale)))
    resized = cv2.resize(image, size, interpolation=cv2.INTER_AREA if scale < 0.6 else cv2.INTER_LINEAR)

    inputs = resized.transpose(2, 0, 1)[None].astype(np.float32)
    [logits], [geometry] = session.run(["score_logits", "geometry"], {"images": inputs})
    score = (1 + np.tanh(logits / 2)) / 2  # the sigmoid

    is_text = score > float(settings["score_threshold"])
    count, groups = cv2.connectedComponents(is_text.astype(np.uint8), connectivity=4)
    found = []
    for group in range(1, count):
        rows, columns = np.nonzero(groups == group)
        quad = box_of_cells(geometry, rows, columns)
        # A real word's cells fill its core, which is about a third of its box.
        core_area = cv2.contourArea(quad.astype(np.float32)) / 3
        confidence = score[rows, columns].mean() * min(1, len(rows) * STRIDE**2 / max(core_area, 1))
        if confidence > float(settings["min_confidence"]):
            found.append((quad * (width, height) / size, float(confidence)))
    return found


if __name__ == "__main__":
    model_file, image_file = sys.argv[1:]
    photograph = cv2.cvtColor(cv2.imread(image_file), cv2.COLOR_BGR2RGB)
    for corners, sureness in detect(onnxruntime.InferenceSession(model_file), photograph):
        print(*corners.round().astype(int).ravel(), f"{sureness:.3f}", sep=",")
