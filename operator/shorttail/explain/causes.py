"""Why a pool's latency is high, as far as its engines' metrics tell."""

from collections.abc import Callable, Iterator, Sequence

from shorttail.api.durations import spell
from shorttail.api.sla import Metric
from shorttail.decide.inputs import Background
from shorttail.decide.plan import PoolPlan
from shorttail.decide.pods import ReadyPod, Work
from shorttail.explain.situation import Situation
from shorttail.explain.wording import rounded

_FULL_KV_CACHE = 0.9
_LONGER_PROMPTS = 1.3
_FEWER_HITS = 0.15
"""The fall in the share of prompt tokens that are cached."""
_TOKEN_METRICS = (Metric.INTER_TOKEN_LATENCY, Metric.OUTPUT_TOKENS_PER_SECOND)


def cause(situation: Situation, plan: PoolPlan) -> str | None:
    missed = (
        v for v in plan.health.verdicts if v.significant and v.over > v.samples.untimed.missed
    )
    metric = next((verdict.objective.metric for verdict in missed), None)
    bad = {each.name for each in plan.after.bad_pods}
    working = [pod for pod in plan.pool.pods if pod.account and pod.account.served]
    pods = [pod for pod in working if pod.name in bad] or working
    if metric in (None, Metric.ERROR_RATE, Metric.HISTOGRAM) or not pods:
        return None
    # Behind a front door's queue, requests wait before any engine has them.
    load = plan.pool.load
    at_door = max(0, load.mean_waiting - sum(pod.work.waiting for pod in plan.pool.pods))
    phases = _phases(metric, pods, at_door / load.finishing if load.finishing else 0)
    found = list(_changes(pods, Background() if plan.pool.fallback else situation.background))
    if phases and (seconds := phases[longest := max(phases, key=phases.__getitem__)]):
        unit = "token" if metric in _TOKEN_METRICS else "request"
        found.insert(0, f"Most of the time goes on {longest}: {spell(rounded(seconds))} a {unit}.")
    return " ".join(found) or None


def _phases(
    metric: Metric | None, pods: Sequence[ReadyPod], door_seconds: float
) -> dict[str, float]:
    first = _mean(pods, lambda work: work.first_token_seconds)
    queue, prefill = (
        _mean(pods, lambda w: w.queue_seconds),
        _mean(pods, lambda w: w.prefill_seconds),
    )
    token = _mean(pods, lambda work: work.token_seconds) or 0
    if metric in _TOKEN_METRICS:
        return {"decode": token}
    if queue is None:
        return {}
    served = _served(pods)
    phases = {"waiting for a slot": queue + door_seconds}
    if prefill is None:
        phases["prefill, or before the engine's queue"] = (first or 0) - queue
    else:
        # An engine reports a request's wait when it ends, so a growing queue is missing from that.
        queued = any(pod.work.waiting >= 1 for pod in pods)
        rest = (
            "waiting for a slot" if queued else "the way to the engine's queue, such as tokenizing"
        )
        phases[rest] = phases.get(rest, 0) + max(0, (first or 0) - queue - prefill)
        phases["prefill"] = prefill
    if metric is Metric.END_TO_END:
        phases["decode"] = token * sum(pod.work.output_tokens for pod in pods) / served
    return phases


def _changes(pods: Sequence[ReadyPod], usual: Background) -> Iterator[str]:
    fullest = max(pod.work.kv_cache_share or 0 for pod in pods)
    preempted = any(pod.work.preemptions for pod in pods)
    if fullest >= _FULL_KV_CACHE or preempted:
        full = f"The KV cache is up to {min(1, fullest):.0%} full"
        yield f"{full}, and requests are being preempted." if preempted else f"{full}."
    tokens = sum(pod.work.prompt_tokens for pod in pods)
    if (was := usual.usual_prompt_tokens) and (
        size := tokens / _served(pods)
    ) > _LONGER_PROMPTS * was:
        yield (
            f"Prompts are longer: {rounded(size):,.0f} tokens, against {rounded(was):,.0f} in the"
            " last hour."
        )
    cached = sum(pod.work.cached_tokens or 0 for pod in pods)
    if tokens and (was := usual.usual_cached_share) and cached / tokens < was - _FEWER_HITS:
        yield (
            f"The prefix cache has fewer hits: {cached / tokens:.0%} of prompt tokens, against"
            f" {was:.0%} in the last hour."
        )


def _served(pods: Sequence[ReadyPod]) -> float:
    return sum(pod.account.served for pod in pods if pod.account)


def _mean(pods: Sequence[ReadyPod], figure: Callable[[Work], float | None]) -> float | None:
    known = [(value, _served([pod])) for pod in pods if (value := figure(pod.work)) is not None]
    return sum(v * n for v, n in known) / sum(n for _, n in known) if known else None
