"""Pages for people, each one HTML file that needs nothing else: a run's report, and an evaluation's."""
