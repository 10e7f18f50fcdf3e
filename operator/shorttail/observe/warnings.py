"""What is wrong with a spec that was stored before a rule against it, and is still carried out."""

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence

from shorttail.api.aideployment import AIDeploymentSpec
from shorttail.api.model import Engine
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
    for model in (group_spec.model for group_spec in (spec, fallback_spec) if group_spec):
        name = model.name or model.source or ""
        if model.engine is Engine.SGLANG and model.image and ":" in name:
            yield f"SGLang does not start with a colon in the name {name}. Choose another name."
