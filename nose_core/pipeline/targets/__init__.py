"""Everything that comes with an image: reading it in users' structures, and making it follow the pixels."""

from .following import follow
from .kinds import Kind
from .labels import soft_labels
from .objects import object_quads
from .pieces import Pieces
from .reading import Targets
from .rules import BoxFormat, Role, TargetRules

__all__ = [
    "BoxFormat",
    "Kind",
    "Pieces",
    "Role",
    "TargetRules",
    "Targets",
    "follow",
    "object_quads",
    "soft_labels",
]
