"""The answers after which a request may be sent again, as `tests/contract` shows them."""

from shorttail.dispatch.tickets import Declined
from shorttail.frontdoor.call import Answer

_VLLM_IS_DRAINING = b"cannot schedule new futures after shutdown"


async def no_work_done(answer: Answer, streams: bool, *, vllm: bool) -> Declined | None:
    """A 503 is a full queue. A stream that vLLM has begun is a 200, whatever comes of it."""
    if answer.status == 503:
        return Declined.FOR_NOW
    if answer.status != 500 or not vllm:
        return None
    if _VLLM_IS_DRAINING in await answer.read_ahead():
        return Declined.DRAINING
    return Declined.FOR_NOW if streams else None
