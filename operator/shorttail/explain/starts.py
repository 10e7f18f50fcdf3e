"""A cold start by phase, and what would shorten its longest."""

from itertools import accumulate, pairwise

from shorttail.api.model import ModelSpec
from shorttail.api.status import StartStatus
from shorttail.api.times import stamp

_LONGEST_SECONDS = 1_000_000
_ADVICE = {
    "node": "Waiting for a node took longest. Keep a spare GPU node, or add another variant.",
    "image": "Pulling the image took longest. Pull it onto the nodes beforehand, or use a nearer"
    " registry.",
    "load": "Loading took longest.",
    "warm_up": "Warming up took longest. Send fewer prewarm.requests, or lower their maxTokens.",
}


def describe(
    pod: str,
    moments: tuple[float, float, float, float],
    sidecar: tuple[float, float] | None,
    model: ModelSpec,
) -> StartStatus:
    """`moments` are when it was created, scheduled, started and ready. `sidecar` has when it was
    loaded and warm. They come from three clocks, so none is trusted to be in order."""
    created, scheduled, started, ready = moments
    ends = (min(ready + 1, at) for at in (created, scheduled, started, *(sidecar or [ready])))
    spans = (min(_LONGEST_SECONDS, round(b - a)) for a, b in pairwise(accumulate(ends, max)))
    seconds = dict(zip(_ADVICE, spans, strict=False))
    longest = max(seconds, key=seconds.__getitem__)
    return StartStatus(
        pod=pod,
        ready_at=stamp(ready),
        **{f"{phase}_seconds": each for phase, each in seconds.items()},
        longest=_ADVICE[longest] + _for_loading(model) * (longest == "load"),
    )


def phases(start: StartStatus) -> dict[str, int]:
    found = {phase: getattr(start, f"{phase}_seconds") for phase in _ADVICE}
    return {phase: seconds for phase, seconds in found.items() if seconds is not None}


def _for_loading(model: ModelSpec) -> str:
    if not model.image:
        return " Keep the weights and compiled kernels on a volume that outlives the pod."
    if not model.cache:
        return " Set spec.model.cache, to keep the weights and compiled kernels between starts."
    return (
        " Later starts find more in model.cache. Faster storage, or quantised weights, load sooner."
    )
