"""Each schedule's mean metrics over its seeds, and whether two schedules differ significantly."""

from collections.abc import Mapping, Sequence
from datetime import timedelta
from statistics import fmean, stdev
from typing import Any

from scipy.stats import t as student

CONFIDENCE = 0.95
NOISE = (
    f"A difference is within the noise if its {CONFIDENCE:.0%} interval, from pairing the runs by seed, "
    "includes 0. That is the noise of training; another test set would add its own."
)


def figures_of(summaries: Mapping[str, Sequence[Mapping[str, Any]]]) -> dict[str, Any]:
    """From each schedule's run summaries, in the order of their seeds."""

    def values(schedule: str, metric: str) -> list[float]:
        return [summary["metrics"][metric] for summary in summaries[schedule]]

    def describe(schedule: str, metric: str) -> dict[str, Any]:
        mine = values(schedule, metric)
        return {
            "values": mine,
            "mean": fmean(mine),
            "std": stdev(mine) if len(mine) > 1 else None,
            "against": {
                other: paired(mine, values(other, metric)) for other in summaries if other != schedule
            },
        }

    # Runs from an earlier release may lack some.
    every = [run["metrics"] for runs in summaries.values() for run in runs]
    shared = [metric for metric in every[0] if all(metric in metrics for metrics in every)]
    return {
        schedule: {
            "seconds": fmean(run["seconds"] for run in runs),
            "metrics": {metric: describe(schedule, metric) for metric in shared},
        }
        for schedule, runs in summaries.items()
    }


def paired(mine: Sequence[float], theirs: Sequence[float]) -> dict[str, Any]:
    """Runs with one seed share their first weights and their order of samples, and so make a pair."""
    gaps = [a - b for a, b in zip(mine, theirs, strict=True)]
    if len(gaps) == 1:
        return {"difference": gaps[0], "standard_error": None, "within_noise": None}
    error = stdev(gaps) / len(gaps) ** 0.5
    if error < 1e-12:  # equal gaps come of a small test set, and are no sign of certainty
        return {"difference": fmean(gaps), "standard_error": 0.0, "within_noise": None}
    reach = float(student.ppf((1 + CONFIDENCE) / 2, len(gaps) - 1)) * error
    return {"difference": fmean(gaps), "standard_error": error, "within_noise": abs(fmean(gaps)) <= reach}


def table(comparison: Mapping[str, Any], metric: str) -> list[list[str]]:
    reference = comparison["reference"]
    rows = [["schedule", metric, "std", f"against {reference}", "standard error", "time of a run", ""]]
    for schedule, figures in comparison["schedules"].items():
        own = figures["metrics"][metric]
        gap = own["against"].get(reference)
        rows.append(
            [
                schedule,
                _number(own["mean"]),
                _number(own["std"]),
                f"{gap['difference']:+.4f}" if gap else "",
                _number(gap and gap["standard_error"]),
                str(timedelta(seconds=round(figures["seconds"]))),
                _verdict(gap) if gap else "",
            ]
        )
    return rows


def _number(value: float | None) -> str:
    return "" if value is None else f"{value:.4f}"


def _verdict(gap: Mapping[str, Any]) -> str:
    if gap["within_noise"] is None:
        return "too few seeds to say"
    if gap["within_noise"]:
        return "within the noise"
    return "higher" if gap["difference"] > 0 else "lower"
