"""The one way from images to network inputs: draw plans, apply them, finish the batch."""
