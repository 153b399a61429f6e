"""Training the text detectors that ship with the package."""
