"""The fallback's cap, kept request by request."""

_SAVED_REQUESTS = 5


class Allowance:
    """Every request earns a part of one, and a request that goes to the fallback spends one."""

    def __init__(self, cap_percent: float) -> None:
        self._cap_percent, self._credit = cap_percent, 0.0

    def earn(self, left_percent: str | None) -> bool:
        """Whether this request may use the fallback at all.

        The route says in a header how much of the cap its own weights have left.
        """
        percent = self._cap_percent
        if left_percent and left_percent.isdecimal() and len(left_percent) <= 3:
            percent = min(percent, int(left_percent))
        self._credit = min(_SAVED_REQUESTS, max(0, self._credit) + percent / 100)
        return percent > 0

    @property
    def has_room(self) -> bool:
        return self._credit >= 1

    def spend(self) -> None:
        self._credit -= 1

    def refund(self) -> None:
        self._credit += 1
