"""Whether every ready pod has fresh metrics and, if not, the likely cause."""

from collections.abc import Mapping
from dataclasses import dataclass

from shorttail.api.aideployment import AIDeploymentSpec
from shorttail.api.conditions import Problem, Reason
from shorttail.api.durations import spell
from shorttail.observe.cache.records import Pod
from shorttail.observe.metrics.queries import PodMetric, Queries

Figures = Mapping[PodMetric, Mapping[str, float]]


@dataclass(frozen=True, slots=True)
class Coverage:
    queries: Queries
    figures: Figures
    load_window_seconds: float
    no_target_hint: str
    now: float

    def fresh(self, pod: Pod) -> bool:
        age = self.figures[PodMetric.AGE].get(pod.name)
        return age is not None and age <= 0.75 * self.load_window_seconds

    def measured(self, pod: Pod) -> bool:
        return self.fresh(pod) and self.figures[PodMetric.SCRAPES].get(pod.name, 0) >= 2

    def settled(self, pod: Pod) -> bool:
        """Ready and scraped for long enough that what it lacks means something."""
        ready_for = self.now - (pod.ready_at or self.now)
        return pod.ready and ready_for >= self.load_window_seconds and self.measured(pod)

    def gap(self, pod: Pod, others_measured: bool) -> Problem | None:
        """Why the figures cannot be trusted without this ready pod, if so."""
        if self.measured(pod) or (self.queries.door and self.queries.heartbeat == "up"):
            return None
        if self.now - (pod.ready_at or self.now) < 2 * self.load_window_seconds:
            waiting = Problem(Reason.AWAITING_METRICS, "New pods have not been scraped twice yet.")
            return None if others_measured else waiting

        up, metric = self.figures[PodMetric.UP].get(pod.name), self.queries.heartbeat
        if self.fresh(pod):
            return Problem(
                Reason.STALE_METRICS,
                f"Pod {pod.name} has only one sample in {spell(self.load_window_seconds)}. Unless"
                " Prometheus has just started, set prometheus.scrapeInterval to its real interval.",
            )
        if pod.name in self.figures[PodMetric.AGE]:
            return Problem(
                Reason.STALE_METRICS,
                f"The newest sample of {metric} from pod {pod.name} is old. Check that Prometheus"
                " is ingesting, and that prometheus.scrapeInterval is its real interval.",
            )
        if up is None:
            return Problem(
                Reason.NOT_SCRAPED,
                f"Prometheus has no target for pod {pod.name}. {self.no_target_hint}",
            )
        if up == 0:
            return Problem(
                Reason.NOT_SCRAPED,
                f"Prometheus fails to scrape pod {pod.name}. Check the port, the path and any"
                f" NetworkPolicy. {self.queries.preset.hint}".strip(),
            )
        if others_measured and self.queries.preset.silent_until_used:
            return None
        return missing(self.queries, metric)


def door_unseen(door: str, open_for: float, load_window_seconds: float) -> Problem:
    if open_for < 2 * load_window_seconds:
        return Problem(Reason.AWAITING_METRICS, "The front door has not been scraped yet.")
    return Problem(
        Reason.NOT_SCRAPED,
        f"Prometheus has no metrics from the front door {door}. Have it scrape the port named"
        " metrics, keeping the pool label.",
    )


def missing(queries: Queries, metric: str) -> Problem:
    unused = " It may appear with the first request." if queries.preset.silent_until_used else ""
    return Problem(
        Reason.METRIC_MISSING,
        f"A pod is scraped, but does not export {metric}.{unused} Check spec.model.engine, or"
        f" name the right metric in spec.model.metrics. {queries.preset.hint}".strip(),
    )


def no_target_hint(spec: AIDeploymentSpec, with_pod_monitors: bool) -> str:
    if not spec.model.image:
        return "Scrape these pods, keeping the namespace and pod labels."
    if with_pod_monitors:
        return (
            "Prometheus probably ignores the PodMonitor for lack of a label, often `release`."
            " Set podMonitors.labels in the Helm values to match its podMonitorSelector."
        )
    return "Have it scrape pods annotated prometheus.io/scrape, with namespace and pod labels."
