"""Training several schedules over several seeds, with all else equal, and comparing their metrics."""
