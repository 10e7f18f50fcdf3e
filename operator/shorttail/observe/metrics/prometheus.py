"""Asking Prometheus. Every failure comes back as a Problem that says what to check."""

import asyncio
import json
import re
import time
from collections.abc import Callable, Collection, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial
from typing import Any, NamedTuple, TypeVar

import numpy as np
import requests
from prometheus_api_client import PrometheusConnect
from requests.adapters import Retry
from requests.auth import HTTPBasicAuth

from shorttail import counters
from shorttail.api.conditions import Problem, Reason, shortened
from shorttail.api.durations import seconds
from shorttail.api.settings import PrometheusSettings
from shorttail.forecast import Floats
from shorttail.observe.metrics import promql, results, splitting
from shorttail.observe.metrics.results import ByMinute, Readings, Result, Table
from shorttail.observe.metrics.splitting import QueryFailed

_CONCURRENT_QUERIES = 4
_SCRAPE_SECONDS = 0.25
_MINUTES_PER_QUERY = 2880
_PARTIAL = re.compile(rb'"isPartial"\s*:\s*true')
_NOTE = re.compile("PromQL (info|warning):")

T = TypeVar("T")


class Labelled(NamedTuple):
    labels: dict[str, str]
    points: Floats
    """A row for each: its time, and its value."""


class _Unusable(Exception):
    def __init__(self, problem: Problem) -> None:
        self.problem = replace(problem, message=shortened(problem.message, 400))


class Prometheus:
    def __init__(self, settings: PrometheusSettings) -> None:
        self._settings = settings
        self._timeout = seconds(settings.timeout)
        self._matchers = promql.equalities(settings.matchers)
        # Thanos can lose the warning that marks a partial answer, so it is asked to give none.
        usual = {"timeout": f"{self._timeout:g}", "partial_response": "false"}
        self._params = usual | settings.params
        self._threads = ThreadPoolExecutor(_CONCURRENT_QUERIES + 1, "prometheus")
        self._slots = asyncio.Semaphore(_CONCURRENT_QUERIES)
        # History has a slot of its own, or each part of it would wait for a whole pass.
        self._history_slot = asyncio.Semaphore(1)
        session = requests.Session()
        session.verify = str(settings.ca_file) if settings.ca_file else True
        if settings.cert_file:
            session.cert = (str(settings.cert_file), str(settings.key_file))
        session.hooks["response"].extend([_refuse_unusable, _decode_slimly])
        self._client = PrometheusConnect(
            settings.url.rstrip("/"),
            headers=settings.headers,
            auth=self._authorise if settings.bearer_token_file or settings.basic_auth else None,
            session=session,
            retry=Retry(total=0, read=False),  # The next pass is the retry.
            timeout=self._timeout,
        )

    def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)
        self._client.close()

    async def check(self) -> Problem | None:
        now = await self.now()
        return now if isinstance(now, Problem) else None

    async def now(self) -> float | Problem:
        """The time on Prometheus's clock, set back so that a scrape under way has been stored."""

        def fetch() -> float:
            result = self._client.custom_query("time() * vector(1)", self._params)
            return next((float(sample[-1]) for sample in result), time.time()) - _SCRAPE_SECONDS

        counters.QUERIES.labels("instant").inc()
        return await self._call(fetch)

    async def read(
        self, wanted: Mapping[str, Collection[str]], at: float, *, in_turn: bool
    ) -> Readings:
        """Ask each query once, for all the namespaces that want it.

        All are for one moment, as the account of requests subtracts one counter from another.
        """
        calls = (self.query(*item, at) for item in wanted.items())
        found = [await call for call in calls] if in_turn else await asyncio.gather(*calls)
        return Readings(dict(zip(wanted, found, strict=True)))

    async def query(
        self, query: str, namespaces: Collection[str], at: float | None = None
    ) -> Result:
        """With no time, the query is for the moment at which Prometheus gets it."""
        params = self._params | ({} if at is None else {"time": f"{at:.3f}"})

        async def query_for(some: Collection[str]) -> dict[str, Table] | Problem:
            text = promql.scoped(query, some, self._matchers)
            counters.QUERIES.labels("instant").inc()
            return await self._call(
                lambda: results.parse(self._client.custom_query(text, params), some)
            )

        if not promql.is_scoped(query):
            return await query_for(namespaces)
        return await splitting.by_namespace(query_for, namespaces)

    async def minutes(
        self, query: str, namespaces: Collection[str], span: range, *where: promql.Matcher
    ) -> ByMinute | Problem:
        """The query's value at the end of each minute in the span."""
        text = promql.scoped(query, namespaces, (*self._matchers, *where))
        found: ByMinute = {}

        def fetch(part: range) -> None:
            start, end = (datetime.fromtimestamp(60 * (m + 1), UTC) for m in (part[0], part[-1]))
            result = self._client.custom_query_range(text, start, end, "60", self._params)
            results.add_minutes(found, result)

        for at in range(0, len(span), _MINUTES_PER_QUERY):
            counters.QUERIES.labels("range").inc()
            part = partial(fetch, span[at : at + _MINUTES_PER_QUERY])
            if problem := await self._call(part, self._history_slot):
                return problem
        return found

    async def over_time(self, query: str, times: range) -> list[Labelled] | Problem:
        """The query is sent as it is, for each of those epoch seconds."""

        def fetch() -> list[Labelled]:
            start, end = (datetime.fromtimestamp(at, UTC) for at in (times[0], times[-1]))
            found = self._client.custom_query_range(query, start, end, times.step, self._params)
            return [
                Labelled(dict(each["metric"]), np.array(each["values"], float).reshape(-1, 2))
                for each in found
            ]

        counters.QUERIES.labels("range").inc()
        return await self._call(fetch)

    async def _call(
        self, fetch: Callable[[], T], slots: asyncio.Semaphore | None = None
    ) -> T | Problem:
        try:
            # The library's timeout is for each read; this one is for the whole answer.
            async with slots or self._slots, asyncio.timeout(self._timeout):
                return await asyncio.get_running_loop().run_in_executor(self._threads, fetch)
        except _Unusable as error:
            return error.problem
        except (TimeoutError, requests.Timeout):
            return _unreachable(f"no answer within {self._settings.timeout}")
        except (ArithmeticError, AttributeError, LookupError, RuntimeError, TypeError, ValueError):
            return _unreachable("the answer is not in the form of its query API")
        except OSError as error:
            return _unreachable(_root_cause(error))

    def _authorise(self, request: requests.PreparedRequest) -> requests.PreparedRequest:
        # Read for every request, because mounted Secrets and tokens rotate.
        if basic := self._settings.basic_auth:
            user, password = basic.username_file.read_bytes(), basic.password_file.read_bytes()
            HTTPBasicAuth(user.rstrip(b"\r\n"), password.rstrip(b"\r\n"))(request)
        elif token_file := self._settings.bearer_token_file:
            token = token_file.read_text(encoding="utf-8-sig").strip()
            request.headers["Authorization"] = f"Bearer {token}"
        return request


def _refuse_unusable(response: requests.Response, **_: Any) -> None:
    """The library drops the marks of a partial answer: `warnings`, and VictoriaMetrics' own."""
    status = response.status_code
    if status in (401, 403):
        advice = "Check the credentials and tenant in the Helm values."
        raise _Unusable(Problem(Reason.QUERY_REFUSED, f"Prometheus answered {status}. {advice}"))
    if status in (400, 422):
        kind = QueryFailed if status == 422 else Problem
        raise _Unusable(kind(Reason.QUERY_REFUSED, f"Prometheus refused a query: {response.text}"))
    if status >= 400:
        raise _Unusable(_unreachable(f"it answered {status} {response.reason}"))
    if b'"warnings"' in response.content or _PARTIAL.search(response.content):
        answer = response.json()
        # Notes on the query itself, such as on a counter's name, are filed under warnings too.
        causes = [w for w in answer.get("warnings") or () if not _NOTE.search(w)]
        if causes or answer.get("isPartial"):
            cause = causes[0] if causes else "a storage node did not answer"
            said = f"Prometheus's answer is partial: {cause}"
            raise _Unusable(Problem(Reason.PARTIAL_ANSWER, said))


def _decode_slimly(response: requests.Response, **_: Any) -> None:
    """The library does the decoding, and takes no options for it."""
    # Wrapping the bound method would make a cycle, and keep megabytes until a full collection.
    decode = partial(json.loads, response.content, object_hook=results.slim)
    response.json = decode  # type: ignore[method-assign]


def _unreachable(cause: str) -> Problem:
    return Problem(
        Reason.PROMETHEUS_UNREACHABLE,
        f"Prometheus cannot be read: {cause}. Check that it is up at prometheus.url.",
    )


def _root_cause(error: BaseException) -> str:
    """The outer messages hold object addresses and the query, which would churn the status."""
    while cause := error.__cause__ or error.__context__:
        error = cause
    return shortened(str(error), 200)
