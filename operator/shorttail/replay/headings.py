"""What the headings of a traffic file say that its columns hold."""

import re
from collections.abc import Sequence

from shorttail import tables

_TIME = re.compile("(date)?time(stamp)?|date|ts|ds|epoch")
_ARRIVAL = re.compile(
    "(created|started|arrived|received|requested|logged)(at)?|arrival(s|ms)?|.*timestamp|msec"
)
_TIME_LIKE = re.compile(
    "(time|date|epoch|unix)(?!range|period).*|.*(time|date)|minute|bucket|start"
)
_OFFSET = re.compile("(time|start|arrival)?(offset|elapsed).*|t|seconds")
_PER_LONGER = re.compile(r"per[ _]?(min|h|day)|/ ?(m|min|h|hr)\b|rpm|\* ?(60|3600)", re.IGNORECASE)
_PER_SECOND = re.compile(r"\brate\b|_rate|rate_|[rq]ps|per[ _]?sec|/ ?s(ec)?\b", re.IGNORECASE)
_COUNT = re.compile("(total|n|num|numberof)?(model)?(requests?|count|hits|calls)(count)?")
_RATE = re.compile("[rq]ps|req(uest)?s?(per)?s(ec(ond)?)?|requestrate")
_SIZE = re.compile(
    "(input|output|prompt|completion|context|response)(len|length|size)|[a-z]{0,20}tokens"
)
_HISTOGRAM_COUNT = re.compile(r"(rate|increase)\(\s*[\w:]+_count\b")
_DURATIONS = {"response", "latency", "duration", "service", "first", "request"}
_OF_ONE_REQUEST = {
    *("id", "status", "latency", "duration", "ttft", "model", "prompt", "user", "path", "url"),
    *("method", "endpoint"),
}


def words(heading: str) -> list[str]:
    """`ContextTokens` and `context_tokens` have the same two."""
    return [word.lower() for word in re.findall("[A-Z]?[a-z]+|[A-Z]+(?![a-z])", heading)]


def time_columns(
    header: Sequence[str], wanted: str | None, *, sure: bool = False
) -> list[list[int]]:
    """The likeliest first. Each is one column, or those of the date and of the time of day.

    With `sure`, headings that could also begin a title, such as "Created at", are left out.
    """
    if wanted:
        return [[at] for at, heading in enumerate(header) if heading == wanted][:1]
    plain = [_without_unit(heading) for heading in header]
    for clock in ("time", "hour"):
        if "date" in plain and clock in plain:
            return [[plain.index("date"), plain.index(clock)]]
    kinds = (_TIME, _TIME_LIKE) if sure else (_TIME, _TIME_LIKE, _ARRIVAL, _OFFSET)
    found = (at for kind in kinds for at, text in enumerate(plain) if kind.fullmatch(text))
    return [[at] for at in dict.fromkeys(found)]


def may_be_duration(heading: str) -> bool:
    return not _DURATIONS.isdisjoint(words(heading))


def _without_unit(heading: str) -> str:
    return tables.plain(re.sub(r"\((UTC|GMT|local|s|ms)\)", "", heading, flags=re.IGNORECASE))


def is_offset(heading: str) -> bool:
    return bool(_OFFSET.fullmatch(_without_unit(heading)))


def counts_requests(heading: str) -> bool:
    return bool(_COUNT.fullmatch(tables.plain(heading)))


def is_request_rate(heading: str) -> bool:
    return bool(_RATE.fullmatch(tables.plain(heading)))


def mentions_requests(heading: str) -> bool:
    return "requests" in words(heading) and not counts_tokens(heading)


def is_per_second(heading: str) -> bool:
    return bool(_PER_SECOND.search(heading) and not _PER_LONGER.search(heading))


def counts_tokens(heading: str) -> bool:
    """A query's label values say nothing of its unit, and a histogram's count is of requests."""
    found = set(words(re.sub(r"\{[^{}]*\}", "", heading)))
    timed = "token" in found and found & {"first", "seconds"}
    if timed or _HISTOGRAM_COUNT.search(heading):
        return False
    return bool(
        _SIZE.fullmatch(tables.plain(heading)) or found & {"token", "tokens", "toks", "tpm"}
    )


def describes_a_request(heading: str) -> bool:
    if counts_tokens(heading) or is_per_second(heading):
        return counts_tokens(heading)
    found = words(heading)
    return found in (["request"], ["request", "time"]) or not _OF_ONE_REQUEST.isdisjoint(found)
