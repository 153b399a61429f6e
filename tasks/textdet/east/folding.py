"""Folding batch norms into their convolutions, for faster detection."""

from copy import deepcopy
from itertools import pairwise

import torch
from torch import nn
from torch.nn.utils import fuse_conv_bn_eval

_TRIAL_SHAPE = (1, 3, 64, 96)
_TOLERANCE = 1e-3


def fold_batch_norms(network: nn.Module) -> nn.Module:
    """Return a copy of an EAST network in eval mode, with each batch norm folded into the layer before it.

    That a norm is declared after a convolution does not prove that it follows it, in every backbone. So if
    the copy gives other outputs, the network is returned as it is.
    """
    folded = deepcopy(network)
    for parent in list(folded.modules()):
        for (conv_name, conv), (norm_name, norm) in pairwise(list(parent.named_children())):
            if _can_fold(conv, norm):
                setattr(parent, conv_name, fuse_conv_bn_eval(conv, norm))  # type: ignore[type-var,arg-type]
                # timm's norms hold their activation too.
                setattr(parent, norm_name, getattr(norm, "act", nn.Identity()))
    return folded if _agree(network, folded) else network


def _can_fold(conv: nn.Module, norm: nn.Module) -> bool:
    """Return whether the layers are a convolution, and a batch norm with as many channels."""
    if not isinstance(conv, nn.Conv2d) or not isinstance(norm, nn.BatchNorm2d):
        return False
    return conv.out_channels == norm.num_features and norm.track_running_stats


def _agree(network: nn.Module, other: nn.Module) -> bool:
    """Return whether two networks give the same maps for an image of noise."""
    image = torch.randint(256, _TRIAL_SHAPE, generator=torch.Generator().manual_seed(0))
    image = image.to(next(network.parameters()).device)
    with torch.no_grad():
        pairs = zip(network(image), other(image), strict=True)
    return all(torch.allclose(a, b, rtol=_TOLERANCE, atol=_TOLERANCE) for a, b in pairs)
