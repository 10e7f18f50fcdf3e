"""A change to what is rendered restarts pods at the next upgrade. Add cases, and edit none."""

from pathlib import Path

import pytest
import yaml

from shorttail.act import doors, manifests
from shorttail.act.pods import IndexLink
from shorttail.api.aideployment import AIDeploymentSpec
from shorttail.api.vectorindex import VectorIndexSpec
from shorttail.decide.inputs import Pool
from shorttail.kube import kinds
from shorttail.observe.cache.reading import READERS
from shorttail.observe.doors import Entrance
from shorttail.observe.pools import Site
from shorttail.vectorindex.decide import IndexCopy
from shorttail.vectorindex.manifests import stateful_set
from tests.support.objects import body

GOLDEN = Path(__file__).with_name("golden")
OWNER = manifests.Owner("ns", "chat", "uid")


def rendered(case, annotations):
    """As it is rendered for a workload that exists, and has these annotations."""
    live = READERS[kinds.DEPLOYMENT](body("chat", {"annotations": annotations}, spec={}))
    if "index" in case:
        spec, primary = VectorIndexSpec.model_validate(case["index"]), IndexCopy("db", 5432)
        made = stateful_set(OWNER, spec, "west", 5432, primary, live, "helper:2")
    elif "door" in case:
        spec = AIDeploymentSpec.model_validate(case["door"])
        way_in = Entrance("chat-door", 8000, None, None)
        site = Site(Pool("chat-east", "east"), "chat-east", 8000, (), True, entrance=way_in)
        config = doors.configuration(
            OWNER, spec, spec.front_door, "chat-door", [site], "cluster.local"
        )
        made = doors.deployment(
            OWNER, "chat-door", "east", spec.front_door, config, live, "helper:2"
        )
    else:
        spec = AIDeploymentSpec.model_validate(case["spec"])
        link = (
            IndexLink(host="docs-read-east", port=5432, near=[{"app": "db"}])
            if spec.retrieval
            else None
        )
        made = manifests.deployment(
            OWNER, spec, Pool("chat-east", "east"), 1, live, "helper:2", link
        )
    # The annotations have the digest that keeps a pod's helper image as it is.
    return {"annotations": made["metadata"]["annotations"], "template": made["spec"]["template"]}


@pytest.mark.parametrize("path", sorted(GOLDEN.iterdir()), ids=lambda path: path.stem)
def test_the_same_spec_renders_the_same_pod(path):
    case = yaml.safe_load(path.read_bytes())
    released = case["rendered"]
    first = rendered(case, released["annotations"])
    assert first["template"] == released["template"]
    assert first["annotations"].items() >= released["annotations"].items()
    assert rendered(case, first["annotations"]) == first
