"""What a task supplies: a `Task`, which opens data as a `Job`. Importing this loads nothing heavy."""

from .job import Job, Order
from .task import Task, at_most_one

__all__ = ["Job", "Order", "Task", "at_most_one"]
