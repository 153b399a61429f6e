import math
import zlib
from copy import deepcopy

import pytest
import torch
from torch import nn
from torch.nn import functional as F

from nose_core import Augment, NoseError, Stage
from nose_core.recipe import load_recipe
from nose_core.training.optimizer import learning_rate
from nose_tasks.face.arcface import ArcFace
from nose_tasks.face.backbones import BACKBONES, identify_backbone
from nose_tasks.face.mobilefacenet import mobilefacenet
from nose_tasks.face.norm_prelu import NormPReLU


def test_parameter_counts_are_the_published_ones():
    def count(model, kind=nn.Module):
        return sum(
            p.numel() for m in model.modules() if isinstance(m, kind) for p in m.parameters(recurse=False)
        )

    model = mobilefacenet()
    assert [count(model, kind) for kind in (nn.Conv2d, nn.BatchNorm2d, nn.PReLU)] == [976_000, 19_584, 7_552]
    assert (count(model), count(mobilefacenet(512))) == (1_003_136, 1_200_512)
    assert model(torch.zeros(2, 3, 112, 112)).shape == (2, 128)


@pytest.mark.parametrize("shape", [(2, 5, 1, 1), (3, 64, 13, 17), (1, 1, 40, 40)])
def test_the_compiled_norm_and_prelu_train_as_pytorchs_do(shape):
    torch.manual_seed(0)
    ours = NormPReLU(shape[1])
    for parameter in ours.parameters():
        nn.init.normal_(parameter)
    theirs = deepcopy(ours).double()
    features = 30 + torch.randn(shape)
    weights = torch.randn(shape)
    results = []
    for layer, dtype in ((ours, torch.float32), (theirs, torch.float64)):  # doubles take PyTorch's path
        inputs = features.to(dtype).detach().requires_grad_()
        output = layer(inputs)
        output.backward(weights.to(dtype))
        results.append([output, inputs.grad, *(p.grad for p in layer.parameters()), *layer.buffers()])
    assert "Fused" in results[0][0].grad_fn.name() and "Fused" not in results[1][0].grad_fn.name()
    torch.testing.assert_close(*results, check_dtype=False, rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("angle", [0.1, 1, 2.6, 2.7, 3.1])
def test_the_margin_widens_only_the_true_identitys_angle(angle):
    head = ArcFace(2, 2)
    head.weight.data = torch.tensor([[3.0, 0], [0, 0.5]])
    logits = head(7 * torch.tensor([[math.cos(angle), math.sin(angle)]]), torch.tensor([0]))
    true = math.cos(angle + 0.5) if angle + 0.5 < math.pi else math.cos(angle) - 0.5 * math.sin(0.5)
    assert logits[0].tolist() == pytest.approx([64 * true, 64 * math.sin(angle)], abs=1e-3)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
@pytest.mark.parametrize("sign", [1, -1])
def test_an_embedding_on_its_own_class_weight_has_finite_gradients(sign, dtype):
    head = ArcFace(8, 8)
    head.weight.data = torch.eye(8) + torch.diag(torch.arange(7.0), 1)
    embeddings = (sign * head.weight.data).to(dtype).requires_grad_()
    labels = torch.arange(8)
    with torch.autocast("cpu", dtype, enabled=dtype != torch.float32):
        F.cross_entropy(head(embeddings, labels), labels).backward()
    assert embeddings.grad.isfinite().all() and head.weight.grad.isfinite().all()


def test_the_papers_recipe():
    train = load_recipe("casia").train
    augment = Augment("casia")
    assert train.batch_size == 512
    assert augment.timeline.lengths == [14, 6, 30]
    assert Augment("casia", epochs=25).timeline.lengths == [7, 3, 15]
    rates = [learning_rate(train, epoch, 50) for epoch in (9, 10, 20, 30)]
    assert rates == pytest.approx([0.1, 0.01, 1e-3, 1e-4])
    assert "face" in augment.stage(13).categories
    assert "face" not in augment.stage(14).categories

    def ops_drawn(epoch):
        plans = augment.draw(range(300), epoch=epoch)
        return {transform.op.name for plan in plans for transform in plan.transforms}

    assert len(ops_drawn(19)) == 16
    assert ops_drawn(20) == {"flip"}


def test_no_label_is_mixed_and_asking_for_it_is_refused_with_the_reason():
    augment = Augment("face", num_classes=4)
    for step in range(10):
        _, targets = augment(torch.zeros(4, 3, 112, 112).byte(), [0, 1, 2, 3], epoch=0, step=step)
        assert torch.equal(targets, torch.eye(4))
    for options in ({"extra_ops": ["cutmix"]}, {"schedule": [Stage(name="a", categories=["mix"])]}):
        with pytest.raises(NoseError, match="margin on one true identity"):
            Augment("face", **options)


def fill_by_name(model):
    """Seed each tensor by its name, so that only InsightFace's names give InsightFace's output."""
    for name, tensor in model.state_dict().items():
        if tensor.is_floating_point():
            draws = torch.rand(
                tensor.shape, generator=torch.Generator().manual_seed(zlib.crc32(name.encode()))
            )
            if tensor.ndim > 1:
                tensor.copy_((draws - 0.5) * 3 / tensor[0].numel() ** 0.5)
            else:
                tensor.copy_(draws + (0.5 if name.endswith(("var", "weight")) else -0.5))
    return model.eval()


@pytest.mark.parametrize(
    ("name", "expected"), [("mbf", [-18.1315, -1.1318, 3.3416]), ("r18", [-10.2176, -1.0304, 2.9388])]
)
def test_insightfaces_networks_give_what_its_own_code_gave(name, expected):
    face = torch.rand(1, 3, 112, 112, generator=torch.Generator().manual_seed(0))
    with torch.no_grad():
        assert fill_by_name(BACKBONES[name](512))(face)[0, :3].tolist() == pytest.approx(expected, abs=0.01)


@pytest.mark.parametrize(("name", "count"), [("r34", 34_139_328), ("r50", 43_590_848), ("r100", 65_156_160)])
def test_its_deeper_ones_have_their_sizes_and_are_known_by_their_weights(name, count):
    with torch.device("meta"):
        model = BACKBONES[name](512)
    assert sum(parameter.numel() for parameter in model.parameters()) == count
    assert identify_backbone(model.state_dict(prefix="module.")) == name
