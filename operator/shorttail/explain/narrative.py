"""The sentences in status: the arithmetic, why nothing was done, and what happens next."""

from collections.abc import Iterator, Mapping

from shorttail.api.conditions import Diagnosis, Reason, SlaState
from shorttail.decide.plan import GroupPlan, Plan, PoolPlan
from shorttail.decide.state import FALLBACK_TARGET, peer_target
from shorttail.decide.traffic.breaker import next_rise
from shorttail.explain import forecast, gpus
from shorttail.explain.situation import Situation
from shorttail.explain.wording import rounded


def arithmetic(plan: GroupPlan) -> str:
    sizing = plan.sizing
    claims = [f"minimum {sizing.minimum}"]
    if sizing.window:
        claims.append(f"window {sizing.window.name} {sizing.window.replicas}")
    if (predicted := plan.group.forecast) and sizing.for_forecast is not None:
        ahead = f"{rounded(predicted.rate):g} req/s with headroom"
        claims.append(f"forecast {sizing.for_forecast} ({ahead})")
    each = (
        f"{rounded(plan.capacity_rps):g} a replica"
        if plan.capacity_rps
        else "capacity still unknown"
    )
    rate = f"{rounded(sizing.demand_rps):g} req/s"
    claims.append(f"demand {sizing.for_demand} ({rate}, {each})")
    if sizing.for_queue > sizing.for_demand:
        claims.append(f"queue {sizing.for_queue} (until it has been worked off)")
    text = f"Largest of {', '.join(claims)} = {sizing.wanted}"
    if sizing.wanted > sizing.maximum:
        text += f", limited to the maximum of {sizing.maximum}"
    if len(plan.state.variants) > 1:
        text += f", counted in replicas of {next(iter(plan.state.variants))}"
    if plan.replicas != sizing.total:
        parts = (f"{p.pool.label} {p.replicas} ({p.reason})" for p in plan.pools if p.replicas)
        text += f"; ordered {plan.replicas}: {', '.join(parts) or 'no region qualifies'}"
    return f"{text}."


def unequal_variants(situation: Situation) -> Iterator[str]:
    """A figure that is still a guess is too high, if anything, so the lowest must be known."""
    plan = situation.plan.primary
    rates = {
        p.pool.variant: p.capacity_rps or 0 for p in plan.pools if p.pool.variant and p.pool.in_spec
    }
    if not (rates and plan.group.shares_entry) or situation.policy.queues:
        return
    slowest, fastest = min(rates, key=rates.__getitem__), max(rates.values())
    given = any(p.pool.variant == slowest and p.pool.capacity_rps for p in plan.pools)
    known = given or plan.state.variants[slowest].learned.sla_tokens_per_second
    if known and fastest > situation.policy.tuning.unequal_capacity_ratio * rates[slowest]:
        yield (
            f"The variants share one Service, which gives every pod the same load, but {slowest}"
            " can serve less than the others. Add spec.routing or frontDoor.queue."
        )


def shifted(plan: Plan) -> str | None:
    gaining = {
        p.pool.label: p.weight for p in plan.primary.pools if (p.weight or 0) > p.usual_weight
    }
    return (
        in_percent(gaining | {label: w for label, w in overflow_weights(plan).items() if w}) or None
    )


def overflow_weights(plan: Plan) -> dict[str, int]:
    labels = {peer_target(peer.region): peer.region for peer in plan.peers} | {
        FALLBACK_TARGET: "fallback"
    }
    return {labels[name]: weight for name, weight in plan.state.overflow_weights.items()}


def in_percent(weights: Mapping[str, int | None]) -> str:
    return ", ".join(f"{label} {weight}%" for label, weight in weights.items())


def note(plan: PoolPlan) -> str | None:
    pool, breaker = plan.pool, plan.after.breaker
    if not pool.in_spec:
        return "No longer in the spec."
    if not pool.has_index:
        return "The region has no usable copy of the index."
    if problem := plan.obstacle or pool.blind or gpus.of_pool(plan):
        return problem.message
    if breaker and breaker.is_limiting:
        why = "Slow, and not from load. " * (plan.diagnosis is Diagnosis.SLOW)
        return f"{why}Limited to {breaker.limit:.0%} of traffic while others have room."
    if plan.diagnosis is Diagnosis.OVERLOADED:
        return "It has lately had more load than its ready replicas can serve."
    if pool.remote is not None:
        return "It reads the index from another region."
    if (share := plan.after.gpu_share) and share.spare:
        return f"Spare GPUs run {share.spare} of its replicas, which the budget takes back first."
    return None


def holding(situation: Situation) -> str | None:
    plan = situation.plan.primary
    if situation.blocker:
        return "The spec cannot be carried out, so everything stays as it is."
    if until := situation.overrides.paused_until:
        return f"Paused until {situation.clock(until)}: decisions are shown and not carried out."
    if until := situation.overrides.pinned_until:
        pins = {"Replicas": situation.overrides.replicas, "Weights": situation.overrides.weights}
        what = " and ".join(name for name, given in pins.items() if given).capitalize()
        return f"{what} are pinned by annotation until {situation.clock(until)}."
    if situation.observing:
        return "Observe mode: decisions are shown and not carried out."
    if situation.blind:
        return "Metrics are unavailable, so nothing shrinks. Minimums and windows still apply."
    if (short := gpus.shortage(situation.plan)) and short.reason is not Reason.SHORT_OF_HEADROOM:
        return short.message
    breached = [p for p in plan.pools if p.health.breached]
    if breached and not plan.ready >= plan.replicas:
        return "More replicas are ordered and not ready yet."
    if breached and not situation.has_choice:
        return (
            "Traffic has nowhere else to go, and replicas are added only for load."
            if plan.wanted_replicas <= plan.sizing.maximum
            else "Traffic has nowhere else to go, and replicas are at their maximum."
        )
    if any(
        (breaker := p.after.breaker) and (p.weight or 0) > 100 * breaker.limit + 1 for p in breached
    ):
        return "No other pool has room for more traffic yet."
    if not breached and any(p.health.failures_unexplained for p in plan.pools):
        return "Requests fail, and no other pool is known to do better, so traffic stays."
    if not breached and situation.plan.sla_state is SlaState.BREACHED:
        missed = [v for v in situation.plan.verdicts if v.state is SlaState.BREACHED]
        if not any(verdict.objective.enforced for verdict in missed):
            return "The objective that is missed has action: Report."
        return "No pool misses the target by more than chance explains, so no traffic moves."
    if situation.plan.sla_state is SlaState.UNCERTAIN:
        return "The metrics cannot tell if the target is met, so only load and queues are acted on."
    if plan.group.history_pending and any(p.replicas > p.target for p in plan.pools):
        return "Nothing shrinks until the forecast has loaded its history."
    if any(p.reason is Reason.HOLDING for p in plan.pools):
        return "Surplus replicas stay until their traffic has moved, and demand has stayed low."
    return None


def upcoming(situation: Situation) -> str | None:
    return min(_expected(situation), default=(0, None))[1]


def _expected(situation: Situation) -> Iterator[tuple[float, str]]:
    policy, plan, clock = situation.policy, situation.plan.primary, situation.clock
    for pool in situation.plan.all_pools:
        after, label = pool.after, pool.pool.label
        if (release := pool.next_release) and not situation.observing:
            yield release.at, f"{label} shrinks to {release.replicas} at {clock(release.at)}."
        if (
            after.breaker
            and after.breaker.is_limiting
            and not (pool.health.breached or pool.health.suspect)
        ):
            due = next_rise(policy, after.breaker, pool.health.measured)
            yield due, f"More traffic returns to {label} at {clock(due)}."
    if rise := forecast.warming_starts(situation):
        yield rise, f"Warming starts at about {clock(rise)} for the usual rise in traffic."
    if (window := plan.sizing.window) and window.start <= situation.now:
        yield window.end, f"Window {window.name} closes at {clock(window.end)}."
    if window := policy.schedule.upcoming(situation.now):
        warming = window.start - plan.lead_seconds
        opens = f"window {window.name}, {clock(window.start)} to {clock(window.end)}"
        if warming <= situation.now:
            yield window.start, f"Warming now for {opens}."
        else:
            yield warming, f"Warming starts at {clock(warming)} for {opens}."
