"""Versions of the rules by which pods are rendered, so that an upgrade restarts none.

A workload keeps the rules and the helper image that it was made with until its own spec changes.
"""

import json
from collections.abc import Callable
from enum import IntEnum

from shorttail.api import names
from shorttail.kube.kinds import Body
from shorttail.observe.cache.records import Deployment


class Rules(IntEnum):
    FIRST = 1
    SECOND = 2
    """Long keep-alives, Kubernetes' merge keys, exact flags for parallelism, and a literal $."""
    THIRD = 3
    """vLLM keeps more in `model.cache`."""


LATEST = max(Rules)


def kept(
    render: Callable[[Rules, str], Body], live: Deployment | None, helper_image: str
) -> tuple[Body, dict[str, str]]:
    """A pod template, and the annotations by which the next pass knows it."""
    digests = {}
    for each in reversed(Rules):
        digests[each] = names.digest(json.dumps(render(each, "")))
        if live and live.template == digests[LATEST] and not live.latest_template:
            break  # The usual case, in which older rules need not be rendered.
    rules = _unchanged(live, digests) if live else None
    if rules and live and live.helper_image:
        helper_image = live.helper_image
    rules = rules or LATEST
    annotations = {names.TEMPLATE_ANNOTATION: digests[rules], names.HELPER_ANNOTATION: helper_image}
    if digests[rules] != digests[LATEST]:
        annotations[names.LATEST_TEMPLATE_ANNOTATION] = digests[LATEST]
    return render(rules, helper_image), annotations


def _unchanged(live: Deployment, digests: dict[Rules, str]) -> Rules | None:
    """The rules that it was made with, unless its spec has changed."""
    # Older rules may render an edit as no change, such as a second mount of a volume.
    if live.latest_template and live.latest_template not in digests.values():
        return None
    # The first rules left no digest on a pool without warm-up.
    if live.template is None:
        return Rules.FIRST
    return next((rules for rules, digest in digests.items() if digest == live.template), None)
