"""The reports of a run and of an evaluation, each one self-contained HTML file."""
