"""An account of requests from one pod's counters, none of which tells the whole story.

In vLLM, the scheduler counts only the requests that it finishes. The HTTP server counts every
request when it ends, and one whose client has left is a 2xx there. So the clients that left are
the difference, and the first tokens tell how many of them had been given anything.
"""

from collections.abc import Mapping
from dataclasses import dataclass

from shorttail.decide.account import Account
from shorttail.decide.histogram import Histogram

_HTTP_OVERHEAD = 0.2
"""The most of an HTTP request's duration that the scheduler's own timing is taken to leave out."""


@dataclass(frozen=True, slots=True)
class Responses:
    """What the HTTP server answered to inference requests."""

    ok: float = 0.0
    turned_away: float = 0.0
    """With a 5xx or a 429."""
    no_room: float = 0.0
    """Those of them that were a 503 or a 429, where the server tells statuses apart."""
    bad_requests: float = 0.0
    """With exactly 400."""

    @classmethod
    def of(cls, by_status: Mapping[str, float]) -> "Responses":
        def starting(*digits: str) -> float:
            return sum(n for status, n in by_status.items() if status.startswith(digits))

        return cls(starting("2"), starting("5", "429"), starting("503", "429"), starting("400"))


_NONE = Responses()


@dataclass(frozen=True, slots=True)
class Counters:
    """How far each rose over one span of time. None means that the pod does not export it."""

    finished: float = 0.0
    errors: float = 0.0
    refused: float = 0.0
    cancelled: float = 0.0
    first_tokens: float | None = None
    running_growth: float = 0.0
    responses: Responses | None = None

    @property
    def sequences_per_request(self) -> float:
        """The scheduler counts each input of a batch, and each of `n` answers, as a request."""
        admitted = self._admitted()
        return max(1.0, self.finished / admitted) if admitted else 1.0

    def account(self) -> Account:
        http, admitted, each = self.responses or _NONE, self._admitted(), self.sequences_per_request
        errors = min(self.errors / each, admitted)
        left = min(admitted - errors, max(self.cancelled, admitted - self.finished / each))
        tokenless = admitted
        if self.first_tokens is not None:
            tokenless = max(0.0, admitted - (self.first_tokens - self.running_growth) / each)
        abandoned = min(left, tokenless)
        failed = min(errors, tokenless - abandoned)

        refused = max(self.refused / each, http.no_room)
        turned_away = http.turned_away - self._errors_sent_as_5xx()
        # A stream that is refused after its headers have gone out ends as a 2xx with no token.
        refused_late = min(abandoned, max(0.0, refused - turned_away)) if self.responses else 0
        return Account(
            answered=admitted - left - errors,
            cut=errors - failed,
            cancelled=left - abandoned,
            abandoned=abandoned - refused_late,
            failed=failed + max(0.0, turned_away - refused),
            refused=min(refused, turned_away + refused_late) if turned_away else refused,
        )

    def _admitted(self) -> float:
        """The requests that reached the scheduler, and have ended."""
        http = self.responses or _NONE
        # SGLang answers 400 to a client that has left, as it does to a mistake.
        left = min(http.bad_requests, self.cancelled)
        return (http.ok + left + self._errors_sent_as_5xx()) or self.finished

    def _errors_sent_as_5xx(self) -> float:
        """An error of the engine is a 5xx as well, unless the request was a stream."""
        http = self.responses or _NONE
        return max(0.0, min(self.errors, self.finished - http.ok, http.turned_away - self.refused))


def when_clients_left(
    account: Account, http: Histogram | None, finished: Histogram | None, target: float
) -> tuple[float, float]:
    """How many clients provably left after the target, and how many may have.

    `http` has the durations of all requests, and `finished` of those that the scheduler finished.
    What one has beyond the other is the clients that left, and requests that were never admitted.
    """
    if http is None or finished is None:
        return 0.0, account.left
    count = http.counts[-1]
    unadmitted = max(0.0, count - account.served - account.abandoned)
    early = late = 0.0
    for edge, within in zip(http.edges, http.counts, strict=True):
        if edge <= target:
            early = max(early, within - finished.possibly_within(edge) - unadmitted)
        if edge >= target:
            slow = finished.counts[-1] - finished.surely_within(edge * (1 - _HTTP_OVERHEAD))
            late = max(late, count - within - slow - (unadmitted - account.refused))
    possibly = max(0.0, account.left - early)
    return min(late, possibly), possibly
