"""A network for tiny images that trains in minutes on a CPU."""

from torch import nn

from .layers import classifier_head, conv, norm_relu


def small(num_classes: int) -> nn.Sequential:
    """Build a classifier of five convolutions, which trains on tiny images in minutes on a CPU."""
    return nn.Sequential(
        _conv_block(3, 32, downsample=True),
        _conv_block(32, 64, downsample=True),
        _conv_block(64, 64, downsample=False),
        _conv_block(64, 128, downsample=True),
        _conv_block(128, 128, downsample=False),
        classifier_head(128, num_classes),
    )


def _conv_block(in_channels: int, out_channels: int, *, downsample: bool) -> nn.Sequential:
    """Build a 3×3 convolution with batch norm and ReLU, which halves the resolution if `downsample`."""
    layers: list[nn.Module] = [conv(in_channels, out_channels, kernel_size=3)]
    if downsample:
        # Pooling first leaves batch norm a quarter of the pixels. On a CPU, it takes much of a step.
        layers.append(nn.MaxPool2d(2, ceil_mode=True))
    layers.append(norm_relu(out_channels))
    return nn.Sequential(*layers)
