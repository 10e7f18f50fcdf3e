"""Whether a pool's failures are its own.

Older engines answer some mistakes of clients with a 5xx. Those follow the traffic wherever it is
sent, so failures move traffic only when some other place is known to do better.
"""

from collections.abc import Iterable

from shorttail.decide.snapshot import Pool
from shorttail.decide.verdict import chance_of_at_least

BY_CHANCE = 0.01


def another_does_better(pool: Pool, others: Iterable[Pool]) -> bool:
    """Some pool fails at most half as often, over enough requests to rule out luck."""
    if not (pool.account and pool.account.errors):
        return False
    share = min(0.99, pool.account.errors / pool.account.ended)
    accounts = (other.account for other in others if other.serving and other.name != pool.name)
    return any(
        account.errors <= share / 2 * tried
        and chance_of_at_least(round(account.served - account.cut), tried, 1 - share) < BY_CHANCE
        for account in accounts
        if account and (tried := round(account.served + account.failed))
    )
