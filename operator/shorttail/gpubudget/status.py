"""A GPUBudget's status, Events and metrics."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from shorttail.api import metrics
from shorttail.api.conditions import ConditionType, Reason, shortened
from shorttail.api.gpubudget import GPUBudgetSpec, GPUBudgetStatus, MemberStatus
from shorttail.decide.gpus.allotment import Answer
from shorttail.explain import gauges, gpus
from shorttail.explain.conditions import Finding, stamped
from shorttail.explain.events import Event, transitions
from shorttail.explain.gauges import Sample
from shorttail.explain.wording import plural
from shorttail.gpubudget.claimants import Claimant
from shorttail.gpubudget.divide import Division

_LONGEST_COLUMN, _LONGEST_MESSAGE = 80, 800
_TROUBLES = {
    Reason.OTHER_NAMESPACE: "It is ignored, because only a GPUBudget in the operator's namespace"
    " may name another namespace.",
    Reason.MEMBER_NOT_FOUND: "No such AIDeployment exists in a namespace that the operator watches,"
    " or it has no pool of that variant and region.",
    Reason.MEMBER_UNREADABLE: "The operator cannot work on it, so it is counted with the GPUs that"
    " it last had. Its own status says why.",
    Reason.MEMBER_HAS_NO_GPUS: "Its pods ask for no GPUs. Set its model.gpus or, for a workload of"
    " your own, model.gpuResourceName.",
    Reason.IN_TWO_BUDGETS: "One of its pools is listed twice, here or in another GPUBudget of this"
    " namespace. That pool keeps its replicas. Remove one of the two entries.",
    Reason.OVERRIDDEN: "A GPUBudget in the operator's namespace lists its pools too, and wins.",
}


def states(status: GPUBudgetStatus) -> object:
    """Every figure is a count of GPUs, so every change is written at once."""
    return status


def describe(
    spec: GPUBudgetSpec,
    claimants: Sequence[Claimant],
    division: Division,
    previous: GPUBudgetStatus,
    generation: int,
    now: float,
) -> tuple[GPUBudgetStatus, list[Event]]:
    members = list(map(_member, claimants, division.answers))
    lacking = sorted(zip(claimants, members, strict=True), key=lambda each: -each[1].short)
    short = ", ".join(f"{_label(who)} ({each.short})" for who, each in lacking if each.short)
    used = f"{division.in_use} of {plural(spec.gpus, 'GPU')} are in use."
    findings = {
        ConditionType.READY: Finding(True, Reason.SHARING, used),
        ConditionType.MINIMUMS_FIT: _minimums_fit(spec, division),
        ConditionType.MEMBERS_VALID: _members_valid(claimants),
        ConditionType.DEMAND_MET: _demand_met(short),
    }
    current = [
        stamped(kind, finding, previous.conditions, generation, now)
        for kind, finding in findings.items()
    ]
    status = GPUBudgetStatus(
        observed_generation=generation,
        conditions=current,
        reason=next((each.reason for each in current if each.status == "False"), Reason.SHARING),
        in_use=division.in_use,
        spare=division.spare,
        short=shortened(short, _LONGEST_COLUMN) or None,
        members=members,
    )
    return status, list(transitions(previous.conditions, current))


def samples(spec: GPUBudgetSpec, status: GPUBudgetStatus) -> Iterator[Sample]:
    yield from gauges.of_conditions("GPUBudget", status.conditions)
    short = sum(member.short for member in status.members)
    totals = {"total": spec.gpus, "in_use": status.in_use, "spare": status.spare, "short": short}
    yield from ((metrics.BUDGET_GPUS, (state,), count or 0) for state, count in totals.items())
    # One AIDeployment may have several entries, and a series may appear only once.
    counts: Counter[tuple[str, str]] = Counter()
    for member in status.members:
        for state in ("in_use", "spare", "short"):
            counts[f"{member.namespace}/{member.name}", state] += getattr(member, state)
    yield from ((metrics.MEMBER_GPUS, labels, count) for labels, count in counts.items())


def _member(claimant: Claimant, answers: Mapping[str, Answer]) -> MemberStatus:
    totals: Counter[str] = Counter()
    for name, pool in claimant.pools.items():
        claim, entitled = pool.claim, answers[name].entitled
        placed = len(pool.use.footprint.placed) if pool.use.finds_no_gpu else entitled
        replicas = {
            "wanted": claim.wanted,
            "granted": min(entitled, claim.wanted),
            "spare": max(0, claim.replicas - claim.wanted),
            "short": max(0, claim.needed - min(entitled, placed)),
        }
        totals.update({state: count * pool.use.per_replica for state, count in replicas.items()})
    notes = list(filter(None, map(gpus.why, answers.values())))
    if any(pool.use.finds_no_gpu for pool in claimant.pools.values()):
        notes.append("Some pods find no GPU. Check spec.gpus against the nodes.")
    if over := claimant.gpus_over_cap:
        notes.insert(0, f"It has {plural(over, 'GPU')} over its maxGPUs, and cannot be scaled now.")
    return MemberStatus(
        namespace=claimant.namespace,
        name=claimant.spec.name,
        variant=claimant.spec.variant,
        region=claimant.spec.region,
        in_use=claimant.in_use,
        note=_TROUBLES[claimant.trouble] if claimant.trouble else next(iter(notes), None),
        **totals,
    )


def _label(claimant: Claimant) -> str:
    spec = claimant.spec
    name = f"{spec.namespace}/{spec.name}" if spec.namespace else spec.name
    return " ".join(filter(None, (name, spec.region, spec.variant)))


def _minimums_fit(spec: GPUBudgetSpec, division: Division) -> Finding:
    if division.minimums_fit:
        return Finding(True, Reason.SUFFICIENT, "Every member can have its minimum.")
    return Finding(
        False,
        Reason.MINIMUMS_DO_NOT_FIT,
        "The members' minimums and pins, and the replicas of members that cannot be"
        f" scaled now, need more than {plural(spec.gpus, 'GPU')}. Nothing is taken from any member"
        " but its spare replicas. Raise spec.gpus, lower a minimum, or give a member a maxGPUs.",
    )


def _members_valid(claimants: Sequence[Claimant]) -> Finding:
    troubled = [(each, each.trouble) for each in claimants if each.trouble]
    if not troubled:
        return Finding(True, Reason.MEMBERS_FOUND, "Every member has pools with GPUs.")
    said = (f"{_label(each)}: {_TROUBLES[trouble]}" for each, trouble in troubled)
    return Finding(False, troubled[0][1], shortened(" ".join(said), _LONGEST_MESSAGE))


def _demand_met(short: str) -> Finding:
    if not short:
        return Finding(True, Reason.SUFFICIENT, "Every member is granted GPUs for its traffic.")
    said = f"These members are short, by the number of GPUs in brackets: {short}."
    return Finding(False, Reason.SHORT_OF_GPUS, shortened(said, _LONGEST_MESSAGE))
