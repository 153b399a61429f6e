"""Everything that comes with an image: reading it in users' structures, and making it follow the pixels."""

from .borders import Borders
from .columns import Columns, Value
from .following import follow, plan_borders
from .kinds import Kind
from .labels import soft_labels
from .objects import objects_as_polygons
from .pieces import Pieces
from .reading import Targets
from .rules import BoxFormat, Role, TargetRules

__all__ = [
    "Borders",
    "BoxFormat",
    "Columns",
    "Kind",
    "Pieces",
    "Role",
    "TargetRules",
    "Targets",
    "Value",
    "follow",
    "objects_as_polygons",
    "plan_borders",
    "soft_labels",
]
