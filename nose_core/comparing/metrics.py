"""Each schedule's mean metrics over its seeds, and whether two schedules differ significantly."""

from collections.abc import Mapping, Sequence
from datetime import timedelta
from statistics import fmean, stdev
from typing import Any, TypedDict

from scipy.stats import t as t_distribution

CONFIDENCE = 0.95
NOISE_NOTE = (
    f"A difference is within the noise if its {CONFIDENCE:.0%} interval, from pairing the runs by seed, "
    "includes 0. That is the noise of training; another test set would add its own."
)
_ROUNDING_ERROR = 1e-12

RunSummary = Mapping[str, Any]  # A run's summary.json.


class PairedDifference(TypedDict):
    """The result of a paired t-test between two schedules on one metric."""

    difference: float  # The mean over the seeds.
    standard_error: float | None  # None with one seed.
    within_noise: bool | None  # None if the seeds are too few to say.


class MetricResults(TypedDict):
    """One metric of one schedule."""

    values: list[float]  # One for each seed.
    mean: float
    std: float | None  # None with one seed.
    against: dict[str, PairedDifference]  # By the other schedule's name.


class ScheduleResults(TypedDict):
    """One schedule's results over its seeds."""

    seconds: float  # The mean training time of a run.
    metrics: dict[str, MetricResults]


class ComparisonResults(TypedDict):
    """The content of comparison.json."""

    format_version: int
    task: str
    model: str
    data: str
    epochs: int
    seeds: list[int]
    reference: str  # The schedule that the tables compare the others with.
    schedules: dict[str, ScheduleResults]


def summarise_schedules(summaries: Mapping[str, Sequence[RunSummary]]) -> dict[str, ScheduleResults]:
    """Return each augmentation schedule's mean training time, and its statistics for each metric.

    Args:
        summaries: By schedule, the summary.json of each of its runs, in the order of their seeds.
    """
    shared_metrics = _shared_metrics(summaries)
    return {
        schedule: ScheduleResults(
            seconds=fmean(run["seconds"] for run in runs),
            metrics={metric: _summarise_metric(summaries, schedule, metric) for metric in shared_metrics},
        )
        for schedule, runs in summaries.items()
    }


def _shared_metrics(summaries: Mapping[str, Sequence[RunSummary]]) -> list[str]:
    """Return the names of the metrics that every run has. A run from an earlier release may lack some.

    `summaries` holds, by schedule, the summary.json of each of its runs.
    """
    metrics_of_runs = [run["metrics"] for runs in summaries.values() for run in runs]
    return [name for name in metrics_of_runs[0] if all(name in metrics for metrics in metrics_of_runs)]


def _summarise_metric(
    summaries: Mapping[str, Sequence[RunSummary]], schedule: str, metric: str
) -> MetricResults:
    """Return one schedule's statistics for a metric, and its difference from each other schedule.

    `summaries` holds, by schedule, the summary.json of each of its runs, in the order of their seeds.
    """
    values = [run["metrics"][metric] for run in summaries[schedule]]
    differences = {}
    for other_schedule, other_runs in summaries.items():
        if other_schedule != schedule:
            other_values = [run["metrics"][metric] for run in other_runs]
            differences[other_schedule] = paired_t_test(values, other_values)
    std = stdev(values) if len(values) > 1 else None
    return MetricResults(values=values, mean=fmean(values), std=std, against=differences)


def paired_t_test(values: Sequence[float], other_values: Sequence[float]) -> PairedDifference:
    """Run a paired t-test on two schedules' values of a metric, each given in the order of the seeds.

    Runs with the same seed share their initial weights and their order of samples, and so make a pair.

    Returns:
        The mean of `values` minus `other_values`, its standard error, and whether its confidence interval
        includes 0. That last is None if there is one seed, or if the differences are all equal.
    """
    differences = [value - other for value, other in zip(values, other_values, strict=True)]
    count = len(differences)
    if count == 1:
        return PairedDifference(difference=differences[0], standard_error=None, within_noise=None)
    mean = fmean(differences)
    standard_error = stdev(differences) / count**0.5
    if standard_error < _ROUNDING_ERROR:
        # Equal differences come from a small test set, and are no sign of certainty.
        return PairedDifference(difference=mean, standard_error=0.0, within_noise=None)
    critical_value = float(t_distribution.ppf((1 + CONFIDENCE) / 2, df=count - 1))
    within_noise = abs(mean) <= critical_value * standard_error
    return PairedDifference(difference=mean, standard_error=standard_error, within_noise=within_noise)


def metric_names(results: ComparisonResults) -> list[str]:
    """Return the names of the metrics that were compared. The first is the task's main one."""
    reference_results = results["schedules"][results["reference"]]
    return list(reference_results["metrics"])


def metric_table(results: ComparisonResults, metric: str) -> list[list[str]]:
    """Return a table of one metric, as rows of text: a header, and then a row for each schedule.

    A row has the mean over the seeds, and its difference from the mean of the reference schedule.
    """
    reference = results["reference"]
    rows = [["schedule", metric, "std", f"against {reference}", "standard error", "time of a run", ""]]
    for schedule, schedule_results in results["schedules"].items():
        statistics = schedule_results["metrics"][metric]
        mean = _format_number(statistics["mean"])
        std = _format_number(statistics["std"])
        duration = str(timedelta(seconds=round(schedule_results["seconds"])))
        if schedule == reference:
            rows.append([schedule, mean, std, "", "", duration, ""])
            continue
        test = statistics["against"][reference]
        difference = f"{test['difference']:+.4f}"
        standard_error = _format_number(test["standard_error"])
        rows.append([schedule, mean, std, difference, standard_error, duration, _verdict(test)])
    return rows


def _format_number(value: float | None) -> str:
    """Return the number to four decimals, or an empty cell for None."""
    return "" if value is None else f"{value:.4f}"


def _verdict(test: PairedDifference) -> str:
    """Say in words whether a paired t-test found a schedule's metric higher or lower than another's."""
    if test["within_noise"] is None:
        return "too few seeds to say"
    if test["within_noise"]:
        return "within the noise"
    return "higher" if test["difference"] > 0 else "lower"
