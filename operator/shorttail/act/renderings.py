"""Versions of the rules by which pods are rendered, so that an upgrade restarts none.

A workload keeps the rules and the helper image that it was made with until its own spec changes.
"""

import json
from collections.abc import Callable
from enum import IntEnum

from shorttail.api import names
from shorttail.kube.kinds import Body
from shorttail.observe.records import Deployment


class Rules(IntEnum):
    FIRST = 1
    SECOND = 2
    """Long keep-alives, Kubernetes' merge keys, and exact flags for parallelism."""


LATEST = max(Rules)


def kept(
    render: Callable[[Rules, str], Body], live: Deployment | None, helper_image: str
) -> tuple[Body, dict[str, str]]:
    """A pod template, and the annotations by which the next pass knows it."""

    def digest(rules: Rules) -> str:
        return names.digest(json.dumps(render(rules, "")))

    # The first rules left no digest on a pool without warm-up.
    unchanged = (r for r in reversed(Rules) if live and digest(r) == live.template)
    rules = Rules.FIRST if live and live.template is None else next(unchanged, None)
    if rules and live and live.helper_image:
        helper_image = live.helper_image
    rules = rules or LATEST
    annotations = {names.TEMPLATE_ANNOTATION: digest(rules), names.HELPER_ANNOTATION: helper_image}
    return render(rules, helper_image), annotations
