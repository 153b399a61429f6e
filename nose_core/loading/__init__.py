"""The parts of `Loader`: reading items, ordering and sharing them, and turning them into batches."""
