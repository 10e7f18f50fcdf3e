"""Names and labels of the objects that the operator creates."""

import hashlib
import re

from shorttail.api import GROUP

FIELD_MANAGER = "shorttail"
OWNER_LABEL = f"{GROUP}/owner"
POOL_LABEL = f"{GROUP}/pool"
REPLICA_LABEL = f"{GROUP}/replica"
VARIANT_LABEL = f"{GROUP}/variant"
TRIAL_LABEL = f"{GROUP}/trial"
REVISION_LABEL = f"{GROUP}/revision"
"""Only a trial pod has these two."""
REVISION_ANNOTATION = f"{GROUP}/pod-fields"
PREVIOUS_REVISION_ANNOTATION = f"{GROUP}/previous-revision"
REGION_ANNOTATION = f"{GROUP}/region"
TEMPLATE_ANNOTATION = f"{GROUP}/template"
LATEST_TEMPLATE_ANNOTATION = f"{GROUP}/latest-template"
"""On a workload that keeps older rules: the digest that the latest ones give."""
HELPER_ANNOTATION = f"{GROUP}/helper-image"
PORTS_ANNOTATION = f"{GROUP}/ports"
TIER_ANNOTATION = f"{GROUP}/tier"
ORIGINAL_WEIGHTS_ANNOTATION = f"{GROUP}/original-weights"
INDEX_ANNOTATION = f"{GROUP}/index"
NODE_REGION_LABEL = "topology.kubernetes.io/region"
NODE_ZONE_LABEL = "topology.kubernetes.io/zone"
REGION_HEADER = "x-shorttail-region"
HEDGE_HEADER = "x-shorttail-hedge"
HEDGE_POOLS_HEADER = "x-shorttail-hedge-pools"
OVERFLOW_HEADER = "x-shorttail-overflow"
EASY_HEADER = "x-shorttail-easy-percent"
LOCAL_ONLY_HEADER = "x-shorttail-local-only"

KEEP_ALIVE_SECONDS = 3700
"""Longer than a gateway keeps an idle connection, so that it never sends on one that is closing."""

# Kubernetes cuts a pod's name after 58 characters, and adds 12 to its Deployment's. Names up to
# this length stay whole, which lets history be attributed to pods that no longer exist.
WORKLOAD_NAME_LENGTH = 46
POD_SUFFIX = "-[a-z0-9]{1,10}-[a-z0-9]{5}"
ORDINAL_SUFFIX = "-[0-9]+"


def digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:8]


def pool_name(owner: str, region: str | None) -> str:
    """A name that is valid for a Deployment and a Service, and readable where it can be."""
    wanted = f"{owner}-{region}" if region else owner
    plain = re.sub("[^a-z0-9]", "-", wanted.lower())
    if not plain[0].isalpha():
        plain = f"m-{plain}"
    if plain == wanted and len(plain) <= WORKLOAD_NAME_LENGTH:
        return plain
    return f"{plain[: WORKLOAD_NAME_LENGTH - 9].rstrip('-')}-{digest(f'{owner}/{region}')}"


def variant_pool_name(owner: str, region: str | None, variant: str) -> str:
    return pool_name(owner, f"{region}-{variant}" if region else variant)


def fallback_owner(owner: str) -> str:
    """What the names of the fallback's pools start with."""
    return f"{owner}-fallback"


def door_name(owner: str, region: str | None) -> str:
    return pool_name(f"{owner}-door", region)


def headless_service(workload: str) -> str:
    """Its name has a digest, so that it takes none that a team or another resource might want."""
    return f"{pool_name(workload, None)}-pods-{digest(workload)[:4]}"


def trial_name(pool: str) -> str:
    """Its name has a digest, so that it takes none that a team or another resource might want."""
    return pool_name(pool, f"trial-{digest(pool)[:4]}")


def replica_name(index: str, region: str) -> str:
    return pool_name(f"{index}-replica", region)


def read_service(index: str, region: str) -> str:
    return pool_name(f"{index}-read", region)


def owner_label(owner: str) -> str:
    return owner if len(owner) <= 63 else f"{owner[:54].rstrip('-.')}-{digest(owner)}"


def workload_of_pod(pod: str) -> str:
    """The start of the name of the workload that made a pod, from the pod's name alone."""
    suffix = POD_SUFFIX if re.search(f"{POD_SUFFIX}$", pod) else ORDINAL_SUFFIX
    return re.sub(f"{suffix}$", "", pod)[:WORKLOAD_NAME_LENGTH]
