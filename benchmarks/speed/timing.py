"""Timing several candidates by turns, so that whatever else slows the machine slows them all."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from statistics import median

# Does the work that is to be timed, once.
Candidate = Callable[[], object]


def time_by_turns(
    candidates: Mapping[str, Candidate],
    *,
    rounds: int = 7,
    turn_seconds: float = 0.5,
    synchronize: Callable[[], object] = lambda: None,
) -> dict[str, float]:
    """Return the seconds that a call of each candidate takes, as the median of its turns' means.

    Args:
        candidates: The functions to time, by name.
        rounds: How many turns each one gets, after one to warm up.
        turn_seconds: For how long a turn keeps calling its function. It always makes one call.
        synchronize: Waits for any work that is still queued at the end of a turn, as on a GPU.
    """
    means: dict[str, list[float]] = {name: [] for name in candidates}
    for _ in range(1 + rounds):
        for name, call in candidates.items():
            calls = 0
            start = time.perf_counter()
            while calls == 0 or time.perf_counter() - start < turn_seconds:
                call()
                calls += 1
            synchronize()
            means[name].append((time.perf_counter() - start) / calls)
    return {name: median(times[1:]) for name, times in means.items()}


def print_rates(title: str, seconds: Mapping[str, float], images: int, ours: str = "nose") -> None:
    """Print each candidate's images per second, and how many times as fast the one named `ours` is."""
    speedup_heading = f"{ours} is"
    print(f"\n{title}")
    print(f"{'':34}{'images/s':>12}{speedup_heading:>12}")
    for name, taken in seconds.items():
        print(f"{name:34}{images / taken:12,.0f}{taken / seconds[ours]:11.2f}×", flush=True)


class Stopwatch:
    """The total seconds spent in each named section of code."""

    def __init__(self) -> None:
        self.seconds: defaultdict[str, float] = defaultdict(float)

    @contextmanager
    def section(self, name: str) -> Iterator[None]:
        start = time.perf_counter()
        yield
        self.seconds[name] += time.perf_counter() - start
