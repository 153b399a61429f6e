"""A generator with the two networks that train it, all stepped at once by one optimiser."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from nose_core.base.devices import grid_sample, to_memory_format

from .generator import Generator, pixel_centres
from .narrow import Narrow, isolate_face
from .recipe import LossSettings

# The gradient penalty is slow and changes slowly, so on average only one step in this many pays it.
_PENALTY_INTERVAL = 8
_LEAKY_SLOPE = 0.2
# The largest random changes to a view, where the view runs from −1 to 1.
_JITTER_ZOOM = 0.07
_JITTER_ROTATION = 0.1
_JITTER_SHIFT = 0.06
_JITTER_NOISE = 0.1


class Gan(nn.Module):
    """A generator, with a critic that judges its edits' realism and a classifier that judges their class.

    Args:
        generator: The network to train.
        conditions: The generator's condition vector for each class, one in each row.
        width: The channels of the first layer of the critic and of the classifier.
        loss_weights: The weight of each loss term.
    """

    conditions: Tensor

    def __init__(
        self, generator: Generator, conditions: Tensor, width: int, loss_weights: LossSettings
    ) -> None:
        """Build a critic (discriminator) and a classifier, of `width` first channels, to train the generator.

        `conditions` has a row for each class, such as an age group: the vector that asks the generator for
        it.
        """
        super().__init__()
        num_classes = len(conditions)
        self.loss_weights = loss_weights
        self.generator = generator
        self.critic = _build_critic(generator, num_classes, width)
        self.classifier = _build_classifier(generator, num_classes, width)
        self.register_buffer("conditions", conditions)

    def classify(self, views: Tensor) -> Tensor:
        """Return the logits of each class (age group or expression) for face crops from `make_views`."""
        return self.classifier(self._preprocess(views))

    def forward(self, faces: Tensor, labels: Tensor) -> dict[str, Tensor]:
        """Edit each face towards the class of the one before it in the batch, and return the GAN's losses.

        Args:
            faces: Aligned N×3×112×112 uint8 faces. The networks see small crops of them in −1..1, called
                views.
            labels: Each face's class: an age group or an expression.

        Returns:
            The weighted loss terms, by name. "critic" and "penalty" train only the critic (the
            discriminator), "classifier" only the classifier, and the rest only the generator.
        """
        weights = self.loss_weights
        views = self.generator.make_views(faces)
        targets = labels.roll(1)
        edit = self.generator(views, self.conditions[targets])
        edited = edit.apply(views)

        # Editing a quarter of the batch back is enough to keep the edits reversible.
        quarter = max(1, len(views) // 4)
        reverse_edit = self.generator(edited[:quarter], self.conditions[labels[:quarter]])
        restored = reverse_edit.apply(edited[:quarter])

        real = self._preprocess(_jitter(views))
        fake = self._preprocess(_jitter(edited))
        pays_penalty = bool(torch.rand(()) * _PENALTY_INTERVAL < 1)

        real_then_fake = torch.cat([real, fake.detach()])
        critic_loss = self._critic_loss(real_then_fake, torch.cat([labels, targets]))
        classifier_loss = self._classifier_loss(real_then_fake[: len(real) + quarter], labels)
        with _frozen(self.critic), _frozen(self.classifier):
            realism_loss = F.softplus(-self._critic_scores(fake, targets)).mean()
            target_loss = F.cross_entropy(self.classifier(fake), targets)

        losses = {
            "realism": realism_loss,
            "target": weights.target * target_loss,
            "cycle": weights.cycle * F.l1_loss(restored, views[:quarter]),
            "change": weights.change * F.l1_loss(edited, views),
            "paint": weights.paint * edit.change.abs().mean(),
        }
        if edit.flow is not None:
            losses["strain"] = weights.strain * _strain(edit.flow)
        losses["critic"] = critic_loss
        if pays_penalty:
            losses["penalty"] = _PENALTY_INTERVAL * self._r1_penalty(real, labels)
        else:
            losses["penalty"] = views.new_zeros(())
        losses["classifier"] = classifier_loss
        return losses

    def _preprocess(self, views: Tensor) -> Tensor:
        """Prepare face crops for the critic and the classifier.

        With a `Narrow` generator, their background, brightness and contrast are removed, as from its own
        input.
        """
        if isinstance(self.generator, Narrow):
            views = isolate_face(views)
        return to_memory_format(views)

    def _critic_scores(self, inputs: Tensor, labels: Tensor) -> Tensor:
        """Return an N×H×W map of how real each patch looks, as a face of its image's class."""
        scores = self.critic(inputs).float()
        # Channel 0 scores a face of any class, and channel 1 + k a face of class k.
        general = scores[:, 0]
        for_own_class = scores[torch.arange(len(labels)), 1 + labels]
        return general + for_own_class

    def _critic_loss(self, real_then_fake: Tensor, labels: Tensor) -> Tensor:
        """Return the logistic loss on a batch whose first half is real and whose second is edited."""
        real_scores, fake_scores = self._critic_scores(real_then_fake, labels).chunk(2)
        return F.softplus(-real_scores).mean() + F.softplus(fake_scores).mean()

    def _classifier_loss(self, real_then_fake: Tensor, labels: Tensor) -> Tensor:
        """Return the classifier's cross-entropy on real faces, plus a weighted one on edited faces.

        The edits keep their source's label, so that a trick which fooled the classifier stops working.

        Args:
            real_then_fake: N real faces, followed by the generator's edits of the first few of them.
            labels: The classes of the N real faces.
        """
        num_real = len(labels)
        num_fake = len(real_then_fake) - num_real
        source_labels = torch.cat([labels, labels[:num_fake]])
        logits = self.classifier(real_then_fake).float()
        losses = F.cross_entropy(logits, source_labels, reduction="none", label_smoothing=0.05)
        return losses[:num_real].mean() + self.loss_weights.wariness * losses[num_real:].mean()

    def _r1_penalty(self, real: Tensor, labels: Tensor) -> Tensor:
        """Return the weighted R1 penalty (Mescheder et al., 2018), on the critic's slope at real faces."""
        real = real.detach().requires_grad_()
        total_score = self._critic_scores(real, labels).mean((1, 2)).sum()
        [gradient] = torch.autograd.grad(total_score, real, create_graph=True)
        return self.loss_weights.penalty * gradient.square().sum((1, 2, 3)).mean()


def _downsampling_channels(generator: Generator, width: int) -> list[int]:
    """Return the channel counts through a critic or classifier that judges this generator's output.

    The first is that of the generator's images. One follows for each halving of the resolution, starting at
    `width` and doubling.
    """
    num_halvings = 3 if generator.side <= 64 else 4
    widths = [width * 2**level for level in range(num_halvings)]
    return [generator.channels, *widths]


def _build_critic(generator: Generator, num_classes: int, width: int) -> nn.Sequential:
    """Build a network that scores each patch as real or fake: once in general, and once for each class."""
    channels = _downsampling_channels(generator, width)
    layers: list[nn.Module] = []
    for in_channels, out_channels in pairwise(channels):
        conv = nn.Conv2d(in_channels, out_channels, 4, stride=2, padding=1)
        nn.init.kaiming_normal_(conv.weight, a=_LEAKY_SLOPE)
        layers += [conv, nn.LeakyReLU(_LEAKY_SLOPE)]
    layers.append(nn.Conv2d(channels[-1], 1 + num_classes, 3, padding=1))
    return nn.Sequential(*layers)


def _build_classifier(generator: Generator, num_classes: int, width: int) -> nn.Sequential:
    """Build the network that tells a face's class.

    It is separate from the critic because it learns far faster with batch norm, which a critic cannot have.
    """
    channels = _downsampling_channels(generator, width)
    widest = channels[-1]
    layers: list[nn.Module] = []
    side = generator.side
    for in_channels, out_channels in pairwise(channels):
        layers += _conv_norm_silu(in_channels, out_channels, kernel_size=4, stride=2)
        side //= 2
    layers += _conv_norm_silu(widest, widest, kernel_size=3, stride=1)
    layers += _conv_norm_silu(widest, widest, kernel_size=3, stride=2)
    side = (side + 1) // 2  # a padded 3×3 convolution rounds an odd side up
    return nn.Sequential(*layers, nn.Flatten(), nn.Dropout(0.3), nn.Linear(side * side * widest, num_classes))


def _conv_norm_silu(in_channels: int, out_channels: int, kernel_size: int, stride: int) -> list[nn.Module]:
    """Return a convolution, padded by one pixel, with batch norm and SiLU."""
    conv = nn.Conv2d(in_channels, out_channels, kernel_size, stride, padding=1, bias=False)
    return [conv, nn.BatchNorm2d(out_channels), nn.SiLU()]


@contextmanager
def _frozen(network: nn.Module) -> Iterator[None]:
    """Keep gradients from the network's parameters, and its batch statistics from changing."""
    was_training = network.training
    network.requires_grad_(requires_grad=False)
    network.eval()
    try:
        yield
    finally:  # A step that runs out of memory is tried again.
        network.requires_grad_(requires_grad=True)
        network.train(was_training)


def _jitter(views: Tensor) -> Tensor:
    """Randomly zoom, rotate and shift each N×C×S×S face crop a little, and add noise.

    With the slight blur of resampling, this hides invisible edits from the networks that judge the generator.
    """
    count = len(views)
    draws = 2 * torch.rand(4, count, 1, 1, 1, device=views.device) - 1
    zoom, rotation, shift_x, shift_y = draws.unbind()
    shift = torch.cat([shift_x, shift_y], dim=-1)

    points = pixel_centres(views)
    # A small rotation moves the point (x, y) along (−y, x).
    tangents = torch.stack([-points[..., 1], points[..., 0]], dim=-1)
    points = points * (1 + _JITTER_ZOOM * zoom)
    points = points + _JITTER_ROTATION * rotation * tangents
    points = points + _JITTER_SHIFT * shift
    moved = grid_sample(views, points, "bilinear")

    noise_level = _JITTER_NOISE * torch.rand(count, 1, 1, 1, device=views.device)
    return moved + noise_level * (torch.rand_like(moved) - 0.5)


def _strain(flow: Tensor) -> Tensor:
    """Return a smoothness penalty on an N×2×S×S flow field, which says how far a warp moves each pixel.

    It is the mean squared stretch, with far more weight where the warp would tear or fold the face.
    """
    strains = []
    for axis in (2, 3):
        # The flow is in units of half the image's side, so this is the stretch in pixels per pixel.
        stretch = flow.diff(dim=axis) * flow.shape[axis] / 2
        strains.append((stretch.square() + 4 * stretch**4).mean())
    return torch.stack(strains).sum()
