"""How far ahead replicas must be ordered, from the cold starts that were measured."""

from shorttail.decide.inputs import Group
from shorttail.decide.policy import Policy
from shorttail.decide.state import ColdStarts


def record(group: Group, known: ColdStarts) -> ColdStarts:
    starts = [start for p in group.pools for start in p.starts if start.ready_at > known.until]
    new = sorted((start for start in starts if start.witnessed), key=lambda start: start.ready_at)
    if starts and not (new or known.seconds):
        # Pods that were there before the operator are better than no figure at all.
        new = [min(starts, key=lambda start: start.seconds)]
    if not new:
        return known
    seconds = (*known.seconds, *(start.seconds for start in new))
    return ColdStarts(seconds[-group.policy.tuning.cold_starts_remembered :], new[-1].ready_at)


def longest_seconds(policy: Policy, known: ColdStarts) -> float:
    return max(known.seconds, default=policy.tuning.unmeasured_cold_start_seconds)


def lead_seconds(policy: Policy, known: ColdStarts) -> float:
    """The slowest recent start with a margin, and time for the operator to notice."""
    tuning, longest = policy.tuning, longest_seconds(policy, known)
    if not known.seconds:
        return longest
    return longest * tuning.lead_margin + tuning.lead_load_windows * policy.load_window_seconds
