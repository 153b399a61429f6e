"""Timing rivals by turns, so that whatever else slows the machine slows them all."""

import time
from collections.abc import Callable, Mapping
from statistics import median


def seconds_each(
    rivals: Mapping[str, Callable[[], object]],
    rounds: int = 7,
    turn: float = 0.5,
    wait: Callable[[], object] = lambda: None,
) -> dict[str, float]:
    """The median, over rounds, of each rival's mean time in a turn of about this many seconds."""
    means: dict[str, list[float]] = {name: [] for name in rivals}
    for _ in range(1 + rounds):
        for name, call in rivals.items():
            calls, start = 0, time.perf_counter()
            while not calls or time.perf_counter() - start < turn:
                call()
                calls += 1
            wait()
            means[name].append((time.perf_counter() - start) / calls)
    return {name: median(times[1:]) for name, times in means.items()}  # the first round warms up


def print_rates(title: str, seconds: Mapping[str, float], images: int, ours: str = "nose") -> None:
    print(f"\n{title}\n{'':34}{'images/s':>12}{f'{ours} is':>12}")
    for name, taken in seconds.items():
        print(f"{name:34}{images / taken:12,.0f}{taken / seconds[ours]:11.2f}×", flush=True)
