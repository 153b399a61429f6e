"""Everything that comes with an image: reading it in users' structures, and making it follow the pixels."""

from .following import follow
from .labels import soft_labels
from .objects import object_quads
from .pieces import Pieces
from .reading import Kind, TargetRules, Targets

__all__ = ["Kind", "Pieces", "TargetRules", "Targets", "follow", "object_quads", "soft_labels"]
