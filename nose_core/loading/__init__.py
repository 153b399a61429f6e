"""`Loader`, a `DataLoader` that augments in its workers, and the Hugging Face `Trainer` that uses it."""
