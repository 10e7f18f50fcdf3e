"""The front door's queue learns an engine's limit from its gauges, whatever sets that limit."""

import asyncio

import pytest
from yarl import URL

from tests.support import door

pytestmark = pytest.mark.anyio

GAUGES = {name: {"names": [f"vllm:num_requests_{name}"]} for name in ("running", "waiting")}
PROMPT_WORDS, ANSWER_TOKENS = 900, 40
"""Three such requests fit in 220 blocks of 16 tokens, and four do not."""


@pytest.mark.parametrize("limit", ["--max-num-seqs=3", "--num-gpu-blocks-override=220"])
async def test_the_limit_is_learned_and_the_rest_then_waits_at_the_door(start, limit):
    with start(limit, "--max-model-len=2048", "--sim-step=50ms") as engine:
        engine.ask()
        pods = {"pods": {"host": "127.0.0.1", "port": URL(engine.url).port} | GAUGES}
        async with door.door((door.Engine("big"), pods), started=False, queue={}) as front:

            def ask(words):
                # Prompts that began alike would share their memory.
                asking = (f"{word} " * PROMPT_WORDS for word in words.split())
                options = {"model": "test", "stream": True, "max_tokens": ANSWER_TOKENS}
                return asyncio.gather(*(front.ask(text, **options) for text in asking))

            def gauge(name):
                return front.metric(f"shorttail_door_{name}", pool="big")

            first = ask("one two three four five six")
            await door.until(lambda: gauge("concurrency") == 3)
            second = ask("seven eight")
            await door.until(lambda: gauge("waiting_requests"))
            assert all(isinstance(answer, str) for answer in (*await first, *await second))
