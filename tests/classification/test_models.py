import json
import math

import pytest
import torch

from nose_core import NoseError
from nose_tasks.classification.defaults import _choose_learning_rate
from nose_tasks.classification.models import BUILT_IN_MODELS, build_model, published_config
from nose_tasks.classification.models.pyramidnet import ShakeDrop
from nose_tasks.classification.models.shake_shake import Block


@pytest.mark.parametrize(
    ("name", "counts"),
    [
        ("wrn-28-2", {10: 1_467_610, 100: 1_479_220}),
        ("wrn-40-2", {10: 2_243_546, 100: 2_255_156}),
        ("wrn-28-10", {10: 36_479_194, 100: 36_536_884}),
        ("shake-shake-26-2x32d", {10: 2_923_146, 100: 2_934_756}),
        ("shake-shake-26-2x96d", {10: 26_192_906, 100: 26_227_556}),
        ("shake-shake-26-2x112d", {10: 35_640_426, 100: 35_680_836}),
        ("pyramidnet-272", {10: 26_210_842, 100: 26_288_692}),
        ("resnet-50", {1000: 25_557_032}),
    ],
)
def test_parameter_counts_are_the_published_ones(name, counts):
    with torch.device("meta"):
        assert {
            classes: sum(p.numel() for p in BUILT_IN_MODELS[name](classes).parameters()) for classes in counts
        } == counts


@pytest.mark.parametrize("name", ["small", "wrn-28-2", "shake-shake-26-2x32d", "pyramidnet-272", "resnet18"])
def test_every_weight_learns_from_images_of_an_odd_shape(name):
    model = build_model(name, 3, (17, 33), pretrained=False)
    logits = model(torch.randn(2, 3, 17, 33))
    logits.square().sum().backward()
    assert logits.shape == (2, 3) and all(p.grad.isfinite().all() for p in model.parameters())


def test_a_transformer_is_built_for_the_given_size():
    model = build_model("vit_tiny_patch16_224", 3, (32, 48), pretrained=False)
    assert model(torch.zeros(2, 3, 32, 48)).shape == (2, 3)


def assert_uniform_and_independent(forward, backward, lowest):
    for draws, low in ((forward, lowest), (backward, 0)):
        assert draws.quantile(torch.tensor([0, 0.25, 0.5, 1])).tolist() == pytest.approx(
            [low + (1 - low) * share for share in (0, 0.25, 0.5, 1)], abs=0.06
        )
    assert abs(torch.corrcoef(torch.stack([forward, backward]))[0, 1]) < 0.06


class Constant(torch.nn.Module):
    def __init__(self, value):
        super().__init__()
        self.output = torch.full((4000, 1, 2, 2), value, requires_grad=True)

    def forward(self, features):
        return self.output


def test_shake_shake_blends_gradients_by_other_coefficients_than_features():
    torch.manual_seed(0)
    block, nothing = Block(1, 1, 1), torch.zeros(4000, 1, 2, 2)
    block.first, block.second = Constant(1.0), Constant(0.0)
    output = block(nothing)
    output.sum().backward()
    first, second = block.first.output.grad, block.second.output.grad
    assert_uniform_and_independent(output[:, 0, 0, 0].detach(), first[:, 0, 0, 0], lowest=0)
    torch.testing.assert_close(first + second, torch.ones_like(first))
    assert torch.equal(output[..., 0, 0], output[..., 1, 1])
    assert (block.eval()(nothing) == 0.5).all()


def test_shakedrop_passes_or_shakes_a_whole_batch():
    torch.manual_seed(0)
    layer, shaken = ShakeDrop(keep_probability=0.75), []
    for _ in range(400):
        ones = torch.ones(40, 1, 1, 1, requires_grad=True)
        output = layer(ones)
        output.sum().backward()
        if (output == 1).all():
            assert (ones.grad == 1).all()
        else:
            shaken.append(torch.stack([output.detach().flatten(), ones.grad.flatten()]))
    assert len(shaken) == pytest.approx(100, abs=25)
    assert_uniform_and_independent(*torch.cat(shaken, dim=1), lowest=-1)
    assert (layer.eval()(ones) == 0.75).all()


def test_shakedrop_keeps_less_with_depth():
    with torch.device("meta"):
        model = BUILT_IN_MODELS["pyramidnet-272"](10)
    keeps = [layer.keep_probability for layer in model.modules() if isinstance(layer, ShakeDrop)]
    assert (len(keeps), keeps[44], keeps[-1]) == (90, 0.75, 0.5)


@pytest.mark.parametrize(
    ("name", "pretrained", "message"),
    [
        ("wrn-28-1", False, "did you mean 'wrn-28-10'"),
        ("small", True, "no pretrained"),
        ("inception_v3", False, "cannot take 16×16"),
    ],
)
def test_a_wrong_model_is_explained(name, pretrained, message):
    with pytest.raises(NoseError, match=message):
        build_model(name, 2, (16, 16), pretrained=pretrained)


@pytest.mark.parametrize(
    "name", ["mobilenetv4_conv_small", "timm/resnet10t.c3_in1k", "hf-hub:timm/levit_128s.fb_dist_in1k"]
)
def test_a_timm_model_by_any_of_its_names_starts_out_undecided(name):
    logits = build_model(name, 4, (224, 224), pretrained=False)(torch.randn(2, 3, 224, 224))
    assert torch.nn.functional.cross_entropy(logits, torch.tensor([0, 3])).item() == pytest.approx(
        math.log(4)
    )


def test_anyones_model_on_the_hub_is_built_from_its_configuration(tmp_path, monkeypatch, capsys):
    config = {"architecture": "resnet10t", "num_classes": 7, "pretrained_cfg": {"mean": [0.1, 0.2, 0.3]}}
    (tmp_path / "config.json").write_text(json.dumps(config))
    monkeypatch.setattr("timm.models._hub.download_from_hf", lambda *_, **__: tmp_path / "config.json")
    assert build_model("someone/leaves", 3, (32, 32), pretrained=False)(torch.zeros(2, 3, 32, 32)).shape == (
        2,
        3,
    )
    config = published_config("hf-hub:someone/leaves")
    assert (
        config.has_weights and config.mean == [0.1, 0.2, 0.3] and "huggingface.co" in capsys.readouterr().err
    )


@pytest.mark.parametrize(
    ("name", "rate"),
    [
        ("vit_tiny_patch16_224", 1e-4),
        ("pvt_v2_b0", 1e-4),
        ("tiny_vit_5m_224", 1e-4),
        ("efficientvit_b0", 1e-4),
        ("mobilenetv4_conv_small", 3e-4),
        ("mobilenetv4_conv_small.e2400_r224_in1k", 3e-4),
        ("resnet18", 1e-3),
        ("resnest14d", 1e-3),  # whose "attention" only weights channels
    ],
)
def test_a_pretrained_transformer_gets_a_lower_learning_rate(name, rate):
    assert _choose_learning_rate("adamw", name, epochs=30, pretrained=True) == rate


def test_a_very_short_run_keeps_the_higher_learning_rate():
    assert _choose_learning_rate("adamw", "mobilenetv4_conv_small", epochs=3, pretrained=True) == 1e-3
