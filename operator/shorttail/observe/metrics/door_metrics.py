"""What a front door exports."""

from dataclasses import replace

from shorttail.api.frontdoor import Ending
from shorttail.observe.metrics.promql import Matcher, Selector
from shorttail.observe.metrics.signals import Preset, Signal

_WHOLE, _TOKENS = "gen_ai_server_request_duration_seconds", "gen_ai_client_token_usage_sum"


def _door(name: str, *where: Matcher, split: str | None = None) -> Signal:
    matchers = (Matcher("pool", "", "!="), *where)
    return Signal((Selector(name, matchers, by_pool=True, split=split),))


HELD = _door("shorttail_door_held_requests")
WAITING = _door("shorttail_door_waiting_requests")
DEMOTED = _door("shorttail_door_demotions_total")
SLOT_SECONDS = _door("shorttail_door_slot_seconds_total", split="priority")
LONGEST_WAIT = _door("shorttail_door_longest_wait_seconds")
CONCURRENCY = _door("shorttail_door_concurrency")
ADDRESSED_PODS = _door("shorttail_door_pods")
_NO_DEMAND = Matcher("outcome", f"{Ending.INVALID}|{Ending.OVERFLOWED}", "=~")
NO_DEMAND = _door("shorttail_door_requests_total", _NO_DEMAND)
"""Arrivals that were a client's mistake, or that are counted again at another pool."""
LEFT = _door("shorttail_door_left_after_seconds")
LEFT_WITH_NO_TOKEN = _door("shorttail_door_left_after_seconds", Matcher("awaiting", "first_token"))

# A front door keeps its image across an upgrade, and older ones have only the second of each.
ARRIVALS = _door("shorttail_door_arrivals_total") | _door("shorttail_door_upstream_requests_total")
_ENDINGS = _door("shorttail_door_requests_total", split="outcome")
_ERROR_TYPES = _door(f"{_WHOLE}_count", split="error_type")
ENDING_OF_PART = {f"outcome={ending}": ending for ending in Ending} | {
    "error_type=": Ending.ANSWERED,
    "error_type=cut": Ending.CUT,
    "error_type=upstream": Ending.FAILED,
    "error_type=refused": Ending.SHED,
}


def endings(engine: Preset) -> Signal:
    """An engine's HTTP counters say more than an old front door's error types do."""
    return _ENDINGS if engine.http.responses else _ENDINGS | _ERROR_TYPES


def in_front_of(engine: Preset) -> Preset:
    """Latency is the front door's. Load is the engine's, wherever it exports it."""
    return replace(
        engine,
        time_to_first_token=_door("gen_ai_server_time_to_first_token_seconds"),
        inter_token_latency=_door("gen_ai_client_operation_time_per_output_chunk_seconds"),
        time_per_output_token=_door("gen_ai_server_time_per_output_token_seconds"),
        end_to_end=_door(_WHOLE, Matcher("error_type", "")),
        running=engine.running
        or (Signal() if engine.waiting else _door("shorttail_door_open_requests")),
        prompt_tokens=engine.prompt_tokens or _door(_TOKENS, Matcher("gen_ai_token_type", "input")),
        output_tokens=engine.output_tokens
        or _door(_TOKENS, Matcher("gen_ai_token_type", "output")),
        vantage="the front door, which does not see the network before it",
    )
