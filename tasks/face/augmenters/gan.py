"""A generator with the two networks that train it, all stepped at once by one optimiser."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from nose_core.base.devices import grid_sample, laid_out

from .generator import Generator, pixel_centres
from .narrow import Narrow, face_alone
from .recipe import LossSettings

_PENALTY_ODDS = 8  # the gradient penalty is slow and changes slowly, so one step in this many pays it


def _widths(generator: Generator, first: int) -> list[int]:
    return [generator.channels, *(first << level for level in range(3 if generator.side <= 64 else 4))]


def _critic(generator: Generator, classes: int, width: int) -> nn.Sequential:
    """Scores each patch as real or made: once in general, and once as each class."""
    widths, layers = _widths(generator, width), list[nn.Module]()
    for inputs, outputs in pairwise(widths):
        convolution = nn.Conv2d(inputs, outputs, 4, stride=2, padding=1)
        nn.init.kaiming_normal_(convolution.weight, 0.2)
        layers += [convolution, nn.LeakyReLU(0.2)]
    return nn.Sequential(*layers, nn.Conv2d(widths[-1], 1 + classes, 3, padding=1))


def _classifier(generator: Generator, classes: int, width: int) -> nn.Sequential:
    """Apart from the critic, because it learns far faster with batch norm, which a critic cannot have."""
    widths = _widths(generator, width)
    shapes = [
        *((*pair, 4, 2) for pair in pairwise(widths)),
        *[(widths[-1], widths[-1], 3, s) for s in (1, 2)],
    ]
    layers = list[nn.Module]()
    for inputs, outputs, kernel, stride in shapes:
        layers += [
            nn.Conv2d(inputs, outputs, kernel, stride, 1, bias=False),
            nn.BatchNorm2d(outputs),
            nn.SiLU(),
        ]
    cells = (generator.side >> len(widths)) ** 2
    return nn.Sequential(*layers, nn.Flatten(), nn.Dropout(0.3), nn.Linear(cells * widths[-1], classes))


@contextmanager
def _frozen(network: nn.Module) -> Iterator[None]:
    training = network.training
    network.requires_grad_(False).eval()
    yield
    network.requires_grad_(True).train(training)


def _jittered(views: Tensor) -> Tensor:
    """Moved, and so slightly blurred, with some noise: an edit must be visible to count."""
    count, device = len(views), views.device
    zoom, turn, *shift = (2 * torch.rand(4, count, 1, 1, 1, device=device) - 1).unbind()
    points = pixel_centres(views)
    across = points.flip(-1) * points.new_tensor([-1, 1])
    points = points * (1 + 0.07 * zoom) + 0.1 * turn * across + 0.06 * torch.cat(shift, -1)
    moved = grid_sample(views, points, "bilinear")
    return moved + 0.1 * torch.rand(count, 1, 1, 1, device=device) * (torch.rand_like(moved) - 0.5)


def _strain(flow: Tensor) -> Tensor:
    """The mean squared stretch, in which the few places that would tear or fold count for much more."""
    slopes = (flow.diff(dim=axis) * flow.shape[axis] / 2 for axis in (2, 3))
    return torch.stack([(slope.square() + 4 * slope**4).mean() for slope in slopes]).sum()


class Gan(nn.Module):
    conditions: Tensor

    def __init__(self, generator: Generator, conditions: Tensor, width: int, weights: LossSettings) -> None:
        super().__init__()
        self.generator, self.weights = generator, weights
        self.critic = _critic(generator, len(conditions), width)
        self.classifier = _classifier(generator, len(conditions), width)
        self.register_buffer("conditions", conditions)  # a row for each class

    def classify(self, views: Tensor) -> Tensor:
        return self.classifier(self._shown(views))

    def forward(self, faces: Tensor, labels: Tensor) -> dict[str, Tensor]:
        """The loss terms. Each reaches the parameters of one network only."""
        views, targets, weights = self.generator.view(faces), labels.roll(1), self.weights
        edit = self.generator(views, self.conditions[targets])
        edited = edit.apply(views)
        # Going back needs no more than a share of the batch to keep edits reversible.
        some = slice(max(1, len(views) // 4))
        restored = self.generator(edited[some], self.conditions[labels[some]]).apply(edited[some])

        real, made = self._shown(_jittered(views)), self._shown(_jittered(edited))
        penalised = bool(torch.rand(()) * _PENALTY_ODDS < 1)
        both = torch.cat([real, made.detach()])
        of_real, of_made = self._scores(both, torch.cat([labels, targets])).chunk(2)
        # Some edits keep their source's label, so that a trick which fooled the classifier stops working.
        seen = slice(len(views) + some.stop)
        logits = self.classifier(both[seen]).float()
        errors = F.cross_entropy(logits, labels.repeat(2)[seen], reduction="none", label_smoothing=0.05)
        with _frozen(self.critic), _frozen(self.classifier):
            realism = F.softplus(-self._scores(made, targets)).mean()
            target = F.cross_entropy(self.classifier(made), targets)
        return {
            "realism": realism,
            "target": weights.target * target,
            "cycle": weights.cycle * F.l1_loss(restored, views[some]),
            "change": weights.change * F.l1_loss(edited, views),
            "paint": weights.paint * edit.change.abs().mean(),
            **({} if edit.flow is None else {"strain": weights.strain * _strain(edit.flow)}),
            "critic": F.softplus(-of_real).mean() + F.softplus(of_made).mean(),
            "penalty": _PENALTY_ODDS * self._penalty(real, labels) if penalised else views.new_zeros(()),
            "classifier": errors[: len(views)].mean() + weights.wariness * errors[len(views) :].mean(),
        }

    def _shown(self, views: Tensor) -> Tensor:
        shown = face_alone(views) if isinstance(self.generator, Narrow) else views
        return laid_out(shown)

    def _scores(self, shown: Tensor, labels: Tensor) -> Tensor:
        scores = self.critic(shown).float()
        return scores[:, 0] + scores[torch.arange(len(labels)), 1 + labels]

    def _penalty(self, real: Tensor, labels: Tensor) -> Tensor:
        """R1 (Mescheder et al., 2018): the critic should be flat around real faces."""
        real = real.detach().requires_grad_()
        [slope] = torch.autograd.grad(self._scores(real, labels).mean((1, 2)).sum(), real, create_graph=True)
        return self.weights.penalty * slope.square().sum((1, 2, 3)).mean()
