"""What is wrong with a resource that is still carried out."""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from shorttail.api.aideployment import AIDeploymentSpec
from shorttail.api.model import Engine
from shorttail.api.overrides import ANNOTATIONS, PROMOTE
from shorttail.observe.metrics.presets import preset_for
from shorttail.observe.pools import Site


def find(
    spec: AIDeploymentSpec, fallback_spec: AIDeploymentSpec | None, sites: Sequence[Site]
) -> Iterator[str]:
    sharing = defaultdict(list)
    for site in sites if spec.routing else ():
        if site.pool.in_spec and (site.port or site.backend_ref):
            sharing[json.dumps(site.backend, sort_keys=True)].append(site.pool.name)
    for pools in (pools for pools in sharing.values() if len(pools) > 1):
        yield (
            f"{' and '.join(pools)} have one backend, so the route cannot split traffic between"
            " them, and their weights mean nothing. Give each its own, or remove spec.routing."
        )
    for site in (site for site in sites if site.one_at_a_time):
        yield (
            f"{site.pool.workload} starts one pod at a time, so each new replica waits for a cold"
            " start of the one before. Create it with podManagementPolicy: Parallel."
        )
    if spec.remediation.rollouts == "RollBack" and not preset_for(spec.model).requests:
        yield (
            f"{spec.model.engine} counts no requests, so a trial of a revision cannot be judged."
            f" Promote each revision with the annotation {PROMOTE}."
        )
    yield from _of_queue(spec, sites) if spec.queue else ()
    for model in (group_spec.model for group_spec in (spec, fallback_spec) if group_spec):
        name = model.name or model.source or ""
        if model.engine is Engine.SGLANG and model.image and ":" in name:
            yield f"SGLang does not start with a colon in the name {name}. Choose another name."


def of_annotations(keys: Iterable[str]) -> Iterator[str]:
    for key in (key for key in keys if key not in ANNOTATIONS):
        yield f"The annotation {key} does nothing. Shorttail reads {', '.join(ANNOTATIONS)}."


def _of_queue(spec: AIDeploymentSpec, sites: Sequence[Site]) -> Iterator[str]:
    for site in sites:
        if site.service and not (site.pool.managed or site.own_pods or site.missing):
            yield (
                f"The queue cannot address the pods of {site.pool.name}, as Service {site.service}"
                " has no selector, or no pod has its named port yet. It uses the Service, with no"
                " limit on concurrency."
            )
    for field, model in (("model", spec.model), ("fallback", spec.fallback)):
        variants = [s.pool.variant for s in sites if s.pool.fallback == (field == "fallback")]
        if model and not all(model.capacity_of(variant).concurrency for variant in variants):
            preset = preset_for(model)
            if not (preset.running and preset.waiting):
                yield (
                    f"{model.engine} has no gauges from which the queue can learn how many"
                    f" requests a pod runs at once. Set spec.{field}.capacity.concurrency."
                )
