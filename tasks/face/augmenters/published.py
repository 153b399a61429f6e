"""StarGAN (Choi et al., 2018) and GANimation (Pumarola et al., 2018), under their checkpoints' key names."""

import re

import torch
from torch import Tensor, nn

from .generator import Edit, Generator

_RUNNING_STATISTICS = ("running_mean", "running_var", "num_batches_tracked")
# A convolution's weight in ganimation_replicate's trunk, or in one of its residual blocks.
_REPLICATE_CONV_KEY = re.compile(r"model\.(?:(?P<block>\d+)\.conv_block\.)?(?P<layer>\d+)\.weight")
_FIRST_TRANSPOSED_LAYER = 15  # the index in the trunk at which upsampling starts


def _instance_norm(channels: int) -> nn.InstanceNorm2d:
    """Return the instance norm of StarGAN and GANimation, which has a learnt scale and shift."""
    # It has no running statistics. StarGAN stores some, but never leaves training mode to use them.
    return nn.InstanceNorm2d(channels, affine=True)


def _with_norm_and_relu(conv: nn.Conv2d | nn.ConvTranspose2d) -> list[nn.Module]:
    """Return the convolution, followed by instance norm and ReLU."""
    return [conv, _instance_norm(conv.out_channels), nn.ReLU()]


class _ResidualBlock(nn.Module):
    """Two 3×3 convolutions with a skip connection."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.main = nn.Sequential(
            nn.Conv2d(width, width, 3, padding=1, bias=False),
            _instance_norm(width),
            nn.ReLU(),
            nn.Conv2d(width, width, 3, padding=1, bias=False),
            _instance_norm(width),
        )

    def forward(self, features: Tensor) -> Tensor:
        """Add the two convolutions' output to their input."""
        return features + self.main(features)


def _trunk_layers(condition_size: int, width: int) -> list[nn.Module]:
    """Build the layers that both generators share: an encoder, six residual blocks and a decoder.

    Their input is an RGB image with `condition_size` more channels, which encode the edit that is asked for.
    """
    layers = _with_norm_and_relu(nn.Conv2d(3 + condition_size, width, 7, padding=3, bias=False))
    for channels in (width, 2 * width):
        down = nn.Conv2d(channels, 2 * channels, 4, stride=2, padding=1, bias=False)
        layers += _with_norm_and_relu(down)
    layers += [_ResidualBlock(4 * width) for _ in range(6)]
    for channels in (4 * width, 2 * width):
        up = nn.ConvTranspose2d(channels, channels // 2, 4, stride=2, padding=1, bias=False)
        layers += _with_norm_and_relu(up)
    return layers


def _output_conv(width: int, out_channels: int) -> nn.Conv2d:
    """Return the last 7×7 convolution, from `width` channels of features to an image or a mask."""
    return nn.Conv2d(width, out_channels, 7, padding=3, bias=False)


def _concat_conditions(views: Tensor, conditions: Tensor) -> Tensor:
    """Append each value of an image's condition vector to the N×C×H×W images, as a constant channel."""
    height, width = views.shape[2:]
    planes = conditions[..., None, None].expand(-1, -1, height, width)
    return torch.cat([views, planes], dim=1)


class StarGAN(Generator):
    """StarGAN's generator, which paints a whole new image."""

    def __init__(self, condition_size: int, width: int = 64) -> None:
        """Build the generator, for target vectors of `condition_size`, with `width` first channels."""
        super().__init__()
        self.condition_size = condition_size
        self.main = nn.Sequential(*_trunk_layers(condition_size, width), _output_conv(width, 3), nn.Tanh())

    def forward(self, views: Tensor, conditions: Tensor) -> Edit:
        """Paint new faces, and return the edit as their difference from the input.

        Args:
            views: N×3×S×S face crops in −1..1.
            conditions: A vector for each face that encodes its target, such as an age group.
        """
        painted = self.main(_concat_conditions(views, conditions)).float()
        return Edit(change=painted - views)


class GANimation(Generator):
    """GANimation's generator, which paints an image and blends it in under an attention mask."""

    def __init__(self, condition_size: int, width: int = 64) -> None:
        """Build the trunk, for target vectors of `condition_size`, and heads for an image and for a mask."""
        super().__init__()
        self.condition_size = condition_size
        self.main = nn.Sequential(*_trunk_layers(condition_size, width))
        self.img_reg = nn.Sequential(_output_conv(width, 3), nn.Tanh())
        self.attetion_reg = nn.Sequential(_output_conv(width, 1), nn.Sigmoid())  # misspelt as in checkpoints

    def forward(self, views: Tensor, conditions: Tensor) -> Edit:
        """Paint new faces, and return the edit as their difference from the input, under an attention mask.

        Args:
            views: N×3×S×S face crops in −1..1.
            conditions: A vector for each face that encodes its target, such as an expression.
        """
        features = self.main(_concat_conditions(views, conditions))
        # The network's mask is the share of the original to keep.
        painted_share = 1 - self.attetion_reg(features).float()
        painted = self.img_reg(features).float()
        return Edit(change=painted_share * (painted - views))


def convert_checkpoint(checkpoint: dict[str, Tensor]) -> dict[str, Tensor]:
    """Convert a checkpoint of StarGAN, GANimation or ganimation_replicate to this module's keys."""
    state = {
        key.removeprefix("module."): value
        for key, value in checkpoint.items()
        if not key.endswith(_RUNNING_STATISTICS)
    }
    if "au_top.0.weight" in state:
        return _convert_replicate_checkpoint(state)
    return state


def _convert_replicate_checkpoint(state: dict[str, Tensor]) -> dict[str, Tensor]:
    """Convert a state dict of the project ganimation_replicate to one for this module's `GANimation`.

    That project's convolutions have biases, which are dropped, since the norm that follows each one removes
    them. Its norms are not affine, so each of `GANimation`'s norms gets a weight of 1 and a bias of 0.
    """
    converted = {
        "img_reg.0.weight": state["color_top.0.weight"],
        "attetion_reg.0.weight": state["au_top.0.weight"],
    }
    for key, weight in state.items():
        match = _REPLICATE_CONV_KEY.fullmatch(key)
        if match is None:
            continue
        prefix = f"main.{match['block']}.main" if match["block"] else "main"
        layer = int(match["layer"])
        is_transposed = layer >= _FIRST_TRANSPOSED_LAYER
        out_channels = weight.shape[1] if is_transposed else weight.shape[0]
        converted[f"{prefix}.{layer}.weight"] = weight
        converted[f"{prefix}.{layer + 1}.weight"] = torch.ones(out_channels)
        converted[f"{prefix}.{layer + 1}.bias"] = torch.zeros(out_channels)
    return converted
