import shutil
from itertools import combinations

import numpy as np
import pytest
from insightface import app
from insightface.utils.face_align import norm_crop
from onnx import TensorProto, helper, numpy_helper, save
from PIL import Image

from nose_tasks.face.align import TEMPLATE, align, align_main_face
from nose_tasks.face.detectors import open_detector
from nose_tasks.face.recogniser import OnnxRecogniser
from nose_tasks.face.verification import squared_distances

from helpers import face_bytes, image_bytes, noise, write_files


@pytest.fixture
def yunet(real_data):
    return real_data("face-models") / "yunet_n_320_320.onnx"


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize("seed", range(5))
def test_the_crop_is_insightfaces(seed):
    rng = np.random.default_rng(seed)
    image = np.asarray(Image.fromarray(noise(20, 30)).resize((300, 200)))
    landmarks = TEMPLATE @ np.array([[1.4, 0.3], [-0.3, 1.4]]) + rng.normal(40, 4, (5, 2))
    assert np.abs(align(image, landmarks).astype(int) - norm_crop(image, landmarks)).mean() < 0.05


def test_aligned_photographs_verify_on_their_frontal_pairs(real_data, yunet, nose, tmp_path):
    photos = shutil.copytree(real_data("faces-unaligned"), tmp_path / "photos")
    write_files(
        photos, {"wall/blank.png": face_bytes(side=300), "wall/broken.jpg": "", "lists/pairs.txt": "kept"}
    )
    outcome = nose("face", "align", photos, "--out", "out", "--detector", yunet)
    assert outcome.code == 1 and "broken.jpg: unreadable" in outcome.err and "Aligned 12 of 14" in outcome.err
    assert (tmp_path / "out" / "no-face.txt").read_text() == f"{photos / 'wall' / 'blank.png'}\n"
    assert (tmp_path / "out" / "lists" / "pairs.txt").read_text() == "kept"
    assert "not empty" in nose("face", "align", photos, "--out", "out", "--detector", yunet).err

    files = sorted((tmp_path / "out").glob("*/frontal?.jpg"))
    recogniser = OnnxRecogniser(real_data("face-models") / "reference-recogniser.onnx")
    embeddings = recogniser.embed_with_mirror([np.asarray(Image.open(file)) for file in files])
    first, second = np.array(list(combinations(range(8), 2))).T
    same = [files[a].parent == files[b].parent for a, b in zip(first, second, strict=True)]
    accepted = squared_distances(embeddings[first], embeddings[second]) < 1.39
    assert accepted.tolist() == same
    assert sum(same) == 4


def test_the_main_face_is_found_in_a_large_photograph_with_another(real_data, yunet):
    main = Image.open(real_data("faces-unaligned") / "011" / "frontal1.jpg")
    other = Image.open(real_data("faces-unaligned") / "012" / "frontal1.jpg")
    photo = Image.new("RGB", (4000, 3000), "grey")
    photo.paste(main.resize((main.width * 4, main.height * 4)), (1500, 900))
    photo.paste(other.resize((other.width * 3, other.height * 3)), (100, 100))
    detector = open_detector(str(yunet), 0.5)
    face, count = align_main_face(np.asarray(photo), detector)
    alone, _ = align_main_face(np.asarray(main), detector)
    recogniser = OnnxRecogniser(real_data("face-models") / "reference-recogniser.onnx")
    assert count == 2 and squared_distances(recogniser([face]), recogniser([alone])) < 0.4


def write_scrfd(path):
    """Write a stand-in detector in SCRFD's format, for insightface's own code to decode.

    At 640 px it reports one face at (320, 320), with landmarks at 4 times the template's offsets, if the
    image is more red than blue.
    """
    weights = {
        "pick": np.float32([1, 0, -1]).reshape(1, 3, 1, 1),
        "zero": np.float32(0),
        "one": np.float32(1),
    }
    nodes = [
        helper.make_node("Mul", ["input", "pick"], ["picked"]),
        helper.make_node("ReduceSum", ["picked"], ["redness"], keepdims=0),
        helper.make_node("Clip", ["redness", "zero", "one"], ["red"]),
    ]
    outputs = []
    for kind, value in (("score", [0.9]), ("box", [5] * 4), ("points", (TEMPLATE - 56).ravel() * 4 / 32)):
        for stride in (8, 16, 32):
            table = np.zeros((2 * (640 // stride) ** 2, len(value)), np.float32)
            table[2 * (10 * 20 + 10)] = value if stride == 32 else 0
            weights[f"{kind}{stride}_"] = table
            nodes.append(helper.make_node("Mul", [f"{kind}{stride}_", "red"], [f"{kind}{stride}"]))
            outputs.append(helper.make_tensor_value_info(f"{kind}{stride}", TensorProto.FLOAT, table.shape))
    image = helper.make_tensor_value_info("input", TensorProto.FLOAT, [1, 3, "h", "w"])
    graph = helper.make_graph(
        nodes,
        "scrfd",
        [image],
        outputs,
        [numpy_helper.from_array(np.asarray(v), k) for k, v in weights.items()],
    )
    path.parent.mkdir(parents=True)
    save(helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 13)]), path)


@pytest.mark.parametrize("detector", ["buffalo_l", "packs/det.onnx"])
def test_insightfaces_own_loader_and_decoder_are_driven_rightly(detector, nose, tmp_path, monkeypatch):
    write_scrfd(tmp_path / "packs" / "det.onnx")
    monkeypatch.setattr(app.face_analysis, "ensure_available", lambda *_, **__: str(tmp_path / "packs"))
    photo = np.full((640, 640, 3), (200, 0, 0), np.uint8)
    photo[320:, 320:, 1] = 255
    photos = write_files(tmp_path / "in", {"a.png": image_bytes(photo, "PNG")})
    outcome = nose("face", "align", photos, "--out", "out", "--detector", detector)
    assert outcome.code == 0 and ("non-commercial" in outcome.err) == (detector == "buffalo_l"), outcome.err
    assert np.array_equal(Image.open(tmp_path / "out" / "a.png"), photo[96:544:4, 96:544:4])


def test_a_pack_that_cannot_be_had_is_explained(nose, tmp_path, monkeypatch):
    def offline(*_, **__):
        raise ConnectionError("no route")

    monkeypatch.setattr(app.face_analysis, "ensure_available", offline)
    arguments = ("face", "align", write_files(tmp_path / "in", {"a.png": face_bytes()}), "--out", "out")
    assert "Offline, unzip a pack" in nose(*arguments).err
    assert "did you mean 'buffalo_s'" in nose(*arguments, "--detector", "bufalo_s").err


@pytest.mark.parametrize("quarter_turns", [1, 2, 3])
def test_a_sideways_or_upside_down_face_gives_the_upright_crop(quarter_turns, real_data, yunet):
    detector = open_detector(str(yunet), 0.5)
    for file in sorted(real_data("faces-unaligned").glob("*/*1.jpg")):
        photo = np.asarray(Image.open(file))
        upright, _ = align_main_face(photo, detector)
        turned, _ = align_main_face(np.rot90(photo, quarter_turns), detector)
        template = align(photo, detector(photo[..., ::-1].copy()).landmarks[0])
        assert np.array_equal(turned, upright) and np.array_equal(upright, template)


def test_a_pack_that_unpacked_one_folder_deeper_is_found(tmp_path, monkeypatch):
    write_scrfd(tmp_path / ".insightface" / "models" / "antelopev2" / "antelopev2" / "scrfd.onnx")
    monkeypatch.setenv("HOME", str(tmp_path))
    assert len(open_detector("antelopev2", 0.5)(np.full((640, 640, 3), (0, 0, 200), np.uint8)).boxes) == 1
