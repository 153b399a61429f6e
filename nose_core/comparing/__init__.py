"""Several schedules over several seeds, with all else equal."""
