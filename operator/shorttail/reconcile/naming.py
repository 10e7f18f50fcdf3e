"""Whether the fallback serves the public model name. If it did not, it would answer 404."""

import asyncio
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import httpx

from shorttail.api.aideployment import AIDeploymentSpec
from shorttail.api.conditions import Problem, Reason, shortened
from shorttail.observe import services
from shorttail.observe.cache.cluster import View
from shorttail.observe.pools import Site
from shorttail.reconcile.asking import get_json

TIMEOUT_SECONDS = 3
RETRY_SECONDS = 30
_NAMING_OPTIONS = ("--served", "--alias", "-a")

Process = tuple[str, int]
"""A pod's uid and its restarts."""


@dataclass
class _Question:
    at: float
    answered: bool
    answer: list[str] | None = None
    task: asyncio.Task[None] | None = None


class NameCheck:
    def __init__(self, http: httpx.AsyncClient, changed: Callable[[], None], passed: bool) -> None:
        self._http, self._changed, self._passed = http, changed, passed
        self._asked: dict[Process, _Question] = {}

    def problem(self, spec: AIDeploymentSpec, sites: Sequence[Site], view: View) -> Problem | None:
        """Each engine is asked until it answers. Meanwhile the last result stands."""
        asked, now = {}, time.monotonic()
        for site in sites:
            port = (
                services.pod_port(view, site.service, site.port)
                if site.service and site.port
                else None
            )
            for pod in (pod for pod in site.pods if pod.ready):
                process = (pod.uid, pod.restarts)
                question = self._asked.get(process)
                due = question is None or (
                    question.answer is None and now - question.at > RETRY_SECONDS
                )
                if due and site.pool.ready and (port or not site.service):
                    question = _Question(now, answered=question is not None)
                    question.task = asyncio.create_task(self._ask(question, pod.address, port))
                if question:
                    asked[process] = question
        self._asked = asked
        answers = [question.answer for question in asked.values() if question.answered]
        problem = verdict(spec, answers) if answers else None
        if not (answers or self._passed):
            problem = Problem(Reason.STARTING, "No replica of the fallback has been checked yet.")
        self._passed = problem is None
        return problem

    async def _ask(self, question: _Question, address: str | None, port: int | None) -> None:
        question.answer, question.answered = await self._models(address, port), True
        self._changed()

    async def _models(self, address: str | None, port: int | None) -> list[str] | None:
        if not (address and port):
            return None
        answer = await get_json(self._http, address, port, "/v1/models", TIMEOUT_SECONDS)
        try:
            return [str(model["id"]) for model in answer["data"]]
        except (KeyError, TypeError, RecursionError):
            return None


def verdict(spec: AIDeploymentSpec, answers: Sequence[list[str] | None]) -> Problem | None:
    """An answer is None where the engine could not be asked, as behind an API key."""
    small = spec.fallback
    name = (small and small.name) or spec.public_name
    if wrong := next((names for names in answers if names is not None and name not in names), None):
        return Problem(
            Reason.FALLBACK_REFUSED,
            f"The fallback serves {shortened(', '.join(wrong), 200)}, and is asked for {name}, so"
            " it gets no traffic. Start it with that name, as with vLLM's --served-model-name.",
        )
    renamed = small and any(word.startswith(_NAMING_OPTIONS) for word in small.args or ())
    vouched = small and (small.name or (small.source and not renamed))
    if vouched or any(answers):
        return None
    return Problem(
        Reason.FALLBACK_REFUSED,
        "The fallback does not answer the operator at /v1/models, so it gets no traffic."
        f" If it does serve {name}, say so in spec.fallback.name.",
    )
