"""The resources' figures, for Prometheus to scrape."""

from collections.abc import Callable, Iterable, Iterator

from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from shorttail.api import metrics
from shorttail.explain.figures import Figure
from shorttail.observe.cluster import Key


class Figures(Collector):
    def __init__(self, latest: Callable[[], Iterable[tuple[Key, Iterable[Figure]]]]) -> None:
        self._latest = latest

    def collect(self) -> Iterator[GaugeMetricFamily]:
        families = {
            gauge: GaugeMetricFamily(
                gauge.name, gauge.meaning, labels=metrics.RESOURCE_LABELS + gauge.labels
            )
            for gauge in metrics.GAUGES
        }
        for key, figures in self._latest():
            for gauge, labels, value in figures:
                families[gauge].add_metric((key.namespace, key.name, *labels), value)
        yield from families.values()
