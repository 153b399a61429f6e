"""Everything that comes with an image: reading it in users' structures, and making it follow the pixels."""

from .borders import Borders
from .following import follow, plan_borders
from .kinds import Kind
from .labels import soft_labels
from .objects import object_quads
from .pieces import Pieces
from .reading import Targets
from .rules import BoxFormat, Role, TargetRules

__all__ = [
    "Borders",
    "BoxFormat",
    "Kind",
    "Pieces",
    "Role",
    "TargetRules",
    "Targets",
    "follow",
    "object_quads",
    "plan_borders",
    "soft_labels",
]
