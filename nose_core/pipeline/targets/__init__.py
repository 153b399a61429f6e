"""Everything that comes with an image: reading it in users' structures, and making it follow the pixels."""

from .following import follow, object_quads
from .labels import soft_labels
from .reading import Kind, TargetRules, Targets

__all__ = ["Kind", "TargetRules", "Targets", "follow", "object_quads", "soft_labels"]
