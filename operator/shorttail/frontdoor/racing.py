"""Several tries at one request, of which the first to make a token is kept."""

import asyncio
from collections.abc import Awaitable
from typing import Self

from shorttail import streams
from shorttail.frontdoor.call import Answer
from shorttail.frontdoor.wire import PIECE_BYTES


class Race:
    """On leaving it, every try but the winner is cancelled or closed."""

    def __init__(self, first: Awaitable[Answer]) -> None:
        self.tries: list[asyncio.Task[Answer]] = []
        self.winner: asyncio.Task[Answer] | None = None
        self.add(first)

    def add(self, opening: Awaitable[Answer]) -> None:
        self.tries.append(asyncio.create_task(_until_first_token(opening)))

    async def is_late(self, seconds: float) -> bool:
        await asyncio.wait(self.tries, timeout=seconds)
        return not self.tries[0].done()

    async def answer(self) -> Answer:
        """If no try is good, the client hears what the first said."""
        while not (good := [each for each in self.tries if each.done() and is_good(each)]):
            if not (running := [each for each in self.tries if not each.done()]):
                break
            await asyncio.wait(running, return_when=asyncio.FIRST_COMPLETED)
        self.winner = (good or self.tries)[0]
        return self.winner.result()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for loser in (each for each in self.tries if each is not self.winner):
            abandon(loser)


def abandon(opening: asyncio.Future[Answer]) -> None:
    if not opening.cancel() and not opening.cancelled() and not opening.exception():
        opening.result().close()


def is_good(finished: asyncio.Task[Answer]) -> bool:
    return (
        not finished.exception()
        and finished.result().status == 200
        and not finished.result().failed
    )


async def _until_first_token(opening: Awaitable[Answer]) -> Answer:
    """Reads up to the first token, or until so much has come that the engine is at work."""
    answer, events, ahead, chunk = await opening, streams.Events(), bytearray(), b""
    try:
        while answer.is_stream and len(ahead) < PIECE_BYTES and (chunk := await answer.next()):
            ahead += chunk
            if any(map(streams.has_token, events.feed(chunk))):
                break
    except BaseException:
        answer.close()
        raise
    if ahead:
        answer.ahead.insert(0, bytes(ahead))
    answer.failed = events.failed or (answer.is_stream and not (chunk or events.ended))
    return answer
