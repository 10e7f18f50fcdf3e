"""Which Deployment made a pod, told from the pod's name, since history outlives pods.

Kubernetes names a pod DEPLOYMENT-HASH-RANDOM, and cuts what comes before RANDOM at 58 characters.
So two Deployments with long names can give their pods names that are alike, in part or in full.
A StatefulSet, or the leaders of a LeaderWorkerSet, name theirs WORKLOAD-ORDINAL.
"""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from shorttail.api import names
from shorttail.api.aideployment import AIDeploymentSpec
from shorttail.api.names import ORDINAL_SUFFIX, POD_SUFFIX, WORKLOAD_NAME_LENGTH
from shorttail.kube import kinds
from shorttail.observe.cache.cluster import View
from shorttail.observe.cache.records import Deployment, Pod, starting_like
from shorttail.observe.metrics.promql import as_pod
from shorttail.observe.pools import Site

_KEPT = 58
_CUT_SUFFIX = re.compile("[b-df-hj-np-tv-z0-9]{0,10}[a-z0-9]{5}")
"""What is left of the hash, which has no vowels, and the random part."""

Series = Mapping[int, float]


@dataclass(frozen=True, slots=True)
class Lineage:
    """The pods of some Deployments, past and present."""

    deployments: frozenset[str]
    namesakes: frozenset[str] = frozenset()
    """Other Deployments whose long names start alike."""
    pods: frozenset[str] = frozenset()
    """Present pods of the Deployments that have namesakes."""

    @classmethod
    def of(cls, deployments: Iterable[str], view: View) -> "Lineage":
        ours = frozenset(deployments)
        long = [name for name in ours if _is_long(name)]
        groups = (view.group(kinds.DEPLOYMENT, starting_like(name), Deployment) for name in long)
        namesakes = frozenset(other.name for group in groups for other in group) - ours
        pods = (pod.name for name in long for pod in view.group(kinds.POD, name, Pod))
        return cls(ours, namesakes, frozenset(pods if namesakes else ()))

    @property
    def prefixes(self) -> set[str]:
        """What `names.workload_of_pod` gives for its pods, and perhaps for some others."""
        return {name[:WORKLOAD_NAME_LENGTH] for name in self.deployments}

    def has(self, pod: str) -> bool:
        """For a pod with one of the prefixes. If a namesake may have made it, it is left out."""
        if len(pod) < WORKLOAD_NAME_LENGTH or pod in self.pods:
            return True
        ours, theirs = (_best_match(pod, each) for each in (self.deployments, self.namesakes))
        return ours > theirs or any(pod == as_pod(name) for name in self.deployments)

    def series(self, found: Mapping[str, Series]) -> Iterator[Series]:
        """Its part of an answer that is by Deployment or, where names are long, by pod."""
        yield from (found.get(name, {}) for name in self.deployments if not _is_long(name))
        if long := [name for name in self.deployments if _is_long(name)]:
            doors = [as_pod(name) for name in long]
            made = (pod for pod in found if pod not in doors and _best_match(pod, long))
            at_pods = _sum(found[pod] for pod in made if self.has(pod))
            at_doors = _sum(found.get(door, {}) for door in doors)
            # A front door counts the same requests as the pods behind it.
            yield at_pods | {m: max(rate, at_pods.get(m, 0)) for m, rate in at_doors.items()}


def names_of(spec: AIDeploymentSpec, sites: Sequence[Site]) -> set[str]:
    """The names under which some pools' requests are filed, at their pods and front doors."""
    found = _pool_names(sites) if spec.front_door or spec.model.image else set()
    for site in sites:
        if site.pool.managed and spec.remediation.rollouts == "RollBack":
            found.add(names.trial_name(site.pool.name))
        elif site.target:
            found.add(site.target.name)
        if site.kind is not kinds.DEPLOYMENT:
            # Another kind may name its pods in another way. Its present pods then have history.
            short = (names.workload_of_pod(pod.name) for pod in site.pods)
            found |= {name for name in short if not _is_long(name)}
    return found


def names_for_demand(owner: str, spec: AIDeploymentSpec, sites: Sequence[Site]) -> set[str]:
    """A front door files all of a pool's requests under its name, and none may be counted twice."""
    if not spec.front_door:
        return names_of(spec, sites)
    # History is fetched by the names of pods, and a front door's are not its pool's.
    return _pool_names(sites) | {names.door_name(owner, site.pool.region) for site in sites}


def _pool_names(sites: Sequence[Site]) -> set[str]:
    """With the pool that a region had before it had variants."""
    pools = [site.pool for site in sites]
    return {pool.name for pool in pools} | {p.entry for p in pools if p.managed and p.entry}


def _is_long(deployment: str) -> bool:
    return len(deployment) >= WORKLOAD_NAME_LENGTH


def _best_match(pod: str, deployments: Collection[str]) -> int:
    """The most characters of the pod's name that one of the Deployments explains."""
    best = 0
    for start in (f"{name}-"[:_KEPT] for name in deployments):
        rest = pod.removeprefix(start)
        cut = len(pod) == _KEPT + 5 and _CUT_SUFFIX.fullmatch(rest)
        if rest != pod and (cut or re.fullmatch(f"{POD_SUFFIX}|{ORDINAL_SUFFIX}", f"-{rest}")):
            best = max(best, len(start))
    return best


def _sum(parts: Iterable[Series]) -> dict[int, float]:
    sums: dict[int, float] = {}
    for part in parts:
        for minute, rate in part.items():
            sums[minute] = sums.get(minute, 0) + rate
    return sums
