"""The bodies that the simulated engine answers with, in OpenAI's form."""

import json
import time
import uuid
from typing import Any

from aiohttp import web

from shorttail.sandbox.engine.batching import Job

_ENGINE_ERROR = {"error": {"message": "Internal server error", "code": 500}}


class Completion:
    def __init__(self, model: str, job: Job, chat: bool) -> None:
        self._job, self._chat = job, chat
        self._head = {"id": f"cmpl-{uuid.uuid4().hex}", "created": int(time.time()), "model": model}

    def whole(self, tokens: int) -> web.Response:
        if self._job.ending == "error":
            return web.json_response(_ENGINE_ERROR, status=500)
        body = self._body("chat.completion", "message", tokens, self._job.ending)
        return web.json_response(body | {"usage": self._usage()})

    def chunk(self, tokens: int, finish: str | None = None) -> bytes:
        return _event(self._body("chat.completion.chunk", "delta", tokens, finish))

    def ending(self, options: dict[str, Any]) -> bytes:
        usage = self._body("chat.completion.chunk", "delta", 0, None)
        usage |= {"choices": [], "usage": self._usage()}
        extra = _event(usage) if options.get("include_usage") else b""
        failed = self._job.ending == "error"
        last = _event(_ENGINE_ERROR) if failed else self.chunk(0, self._job.ending)
        return last + extra + b"data: [DONE]\n\n"

    def _body(self, kind: str, part: str, tokens: int, finish: str | None) -> dict[str, Any]:
        text = "la " * tokens
        content = {part: {"role": "assistant", "content": text}} if self._chat else {"text": text}
        choice = {"index": 0, "finish_reason": finish, **content}
        return self._head | {
            "object": kind if self._chat else "text_completion",
            "choices": [choice],
        }

    def _usage(self) -> dict[str, int]:
        prompt, output = self._job.prompt_tokens, self._job.produced
        return {
            "prompt_tokens": prompt,
            "completion_tokens": output,
            "total_tokens": prompt + output,
        }


def pooled(model: str, jobs: list[Job], ranking: bool) -> web.Response:
    tokens = sum(job.prompt_tokens for job in jobs)
    key, result = ("results", {"relevance_score": 1}) if ranking else ("data", {"embedding": [1]})
    results = [{"index": index, **result} for index in range(len(jobs))]
    usage = {"prompt_tokens": tokens, "total_tokens": tokens}
    return web.json_response({"model": model, key: results, "usage": usage})


def error(status: int, message: str) -> web.Response:
    return web.json_response({"error": {"message": message, "code": status}}, status=status)


def _event(body: dict[str, Any]) -> bytes:
    return f"data: {json.dumps(body)}\n\n".encode()
