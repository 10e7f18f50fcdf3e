"""Requests to the API server through `kubernetes.aio`.

Its generated models are bypassed: they drop unknown fields, and take eight times as long to build
as the JSON takes to parse.
"""

import json
import math
import os
import re
from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from contextlib import asynccontextmanager, contextmanager
from typing import Any

import aiohttp
import yaml
from kubernetes.aio import client, config

from shorttail import counters
from shorttail.api.names import FIELD_MANAGER
from shorttail.kube.decoding import decode
from shorttail.kube.kinds import Body, Kind

TIMEOUT_SECONDS = 15
_WATCH_SECONDS = 300
_PAGE_SIZE = 100
_LONGEST_EVENT = 1 << 26
"""Escapes can make the JSON of an object six times as long as the few megabytes that etcd holds."""
_NOT_PLAIN = re.compile("[\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]")


class ApiError(Exception):
    """The API server refused a request or, with status 0, could not be reached."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status

    @property
    def retryable(self) -> bool:
        """Whether the same request may well succeed a moment later."""
        return self.status in (0, 404, 409, 429, 502, 503, 504)


class Client:
    def __init__(
        self, api: Any, namespace: str, may_write: Callable[[], float] = lambda: math.inf
    ) -> None:
        self._api, self._may_write = api, may_write
        self.configuration = api.configuration
        self.default_namespace = namespace

    def fenced(self, may_write: Callable[[], float]) -> "Client":
        """A client that writes only within the seconds that `may_write` says are left."""
        return Client(self._api, self.default_namespace, may_write)

    async def request(
        self,
        method: str,
        path: str,
        body: Any = None,
        *,
        query: Mapping[str, str] | None = None,
        content_type: str = "application/json",
    ) -> Body:
        timeout: float = TIMEOUT_SECONDS
        if method != "GET" and (timeout := min(timeout, self._may_write())) <= 0:
            raise ApiError(0, "this operator's Lease has run out")
        counters.API_REQUESTS.labels(method).inc()
        with self._reaching():
            response = await self._send(method, path, body, query, content_type, timeout)
            return self._answer(response.status, await response.read())

    async def get(self, kind: Kind, namespace: str | None, name: str) -> Body:
        return await self.request("GET", kind.path(namespace, name))

    async def pages(
        self, kind: Kind, namespace: str | None = None, selector: str = ""
    ) -> AsyncIterator[Body]:
        query = {"limit": str(_PAGE_SIZE), "labelSelector": selector}
        while True:
            page = await self.request("GET", kind.path(namespace), query=query)
            yield page
            if not page["metadata"].get("continue"):
                return
            query["continue"] = page["metadata"]["continue"]

    async def items(
        self, kind: Kind, namespace: str | None = None, selector: str = ""
    ) -> AsyncIterator[Body]:
        async for page in self.pages(kind, namespace, selector):
            for item in page["items"]:
                yield item

    async def watch(
        self, kind: Kind, namespace: str | None = None, since: str | None = None
    ) -> AsyncIterator[tuple[str, Body]]:
        """Each change after a version, with bookmarks, for a few minutes.

        With no version it is every object as ADDED, and then each change, for up to a day.
        """
        # Without version 0, the server waits for its cache to reach etcd's, which on a quiet kind
        # and an etcd without progress notices it may never do.
        seconds = _WATCH_SECONDS if since else 86400
        query = {"watch": "true", "resourceVersion": since or "0", "timeoutSeconds": str(seconds)}
        query |= {"allowWatchBookmarks": "true"} if since else {}
        with self._reaching():
            path, timeout = kind.path(namespace), seconds + TIMEOUT_SECONDS
            async with (await self._send("GET", path, None, query, "", timeout)).response as stream:
                if stream.status >= 300:
                    self._answer(stream.status, await stream.read())
                while line := await stream.content.readline(max_line_length=_LONGEST_EVENT):
                    event = self._answer(stream.status, line)
                    if event["type"] == "ERROR":
                        raise ApiError(event["object"].get("code", 0), event["object"]["message"])
                    yield event["type"], event["object"]

    async def apply(self, kind: Kind, body: Body, *subresource: str) -> Body:
        metadata = body["metadata"]
        return await self.request(
            "PATCH",
            kind.path(metadata.get("namespace"), metadata["name"], *subresource),
            _as_yaml({"apiVersion": kind.api_version, "kind": kind.name} | body),
            query={"fieldManager": FIELD_MANAGER, "force": "true"},
            # With the charset named, the library sends these bytes and does not encode them again.
            content_type="application/apply-patch+yaml; charset=utf-8",
        )

    async def merge(self, path: str, patch: Body) -> Body:
        return await self.request(
            "PATCH",
            path,
            patch,
            query={"fieldManager": FIELD_MANAGER},
            content_type="application/merge-patch+json",
        )

    async def patch(self, path: str, operations: list[Body]) -> Body:
        return await self.request(
            "PATCH",
            path,
            operations,
            query={"fieldManager": FIELD_MANAGER},
            content_type="application/json-patch+json",
        )

    @contextmanager
    def _reaching(self) -> Iterator[None]:
        try:
            yield
        except (aiohttp.ClientError, TimeoutError) as error:
            cause = str(error) or "timed out"
            raise ApiError(0, f"cannot reach {self.configuration.host}: {cause}") from error

    def _answer(self, status: int, data: bytes) -> Body:
        """Raises ApiError unless it is a success."""
        try:
            answer = decode(data)
        except ValueError:
            answer = None
        if not isinstance(answer, dict):
            said = f"{self.configuration.host} answered {status}, and not as Kubernetes does"
            raise ApiError(status if status >= 300 else 0, said)
        if status >= 300:
            raise ApiError(status, answer.get("message") or f"status {status}")
        return answer

    async def _send(
        self,
        method: str,
        path: str,
        body: Any,
        query: Mapping[str, str] | None,
        content_type: str,
        timeout: float,
    ) -> Any:
        request = await self._api.param_serialize(
            method,
            path,
            query_params=list((query or {}).items()),
            header_params={"Content-Type": content_type, "Accept": "application/json"},
            body=body,
            auth_settings=["BearerToken"],
        )
        return await self._api.call_api(*request, _request_timeout=timeout)


def _as_yaml(body: Body) -> bytes:
    """JSON that is valid YAML too, which has no surrogate pairs and forbids some raw characters."""
    text = json.dumps(body, ensure_ascii=False)
    return _NOT_PLAIN.sub(lambda found: f"\\u{ord(found[0]):04x}", text).encode(errors="replace")


async def configure(context: str | None = None, kubeconfig: str | None = None) -> tuple[Any, str]:
    """Credentials and the default namespace: a pod's own, or else those that kubectl would use."""
    configuration = client.Configuration()
    in_pod = "KUBERNETES_SERVICE_HOST" in os.environ and "KUBECONFIG" not in os.environ
    try:
        if in_pod and not (context or kubeconfig):
            config.load_incluster_config(configuration)
            return configuration, "default"
        loader = await config.load_kube_config(
            kubeconfig, context, configuration, persist_config=False
        )
        # The client reads its certificates here, and would otherwise fail at the first request.
        await client.ApiClient(configuration).close()
    except (config.ConfigException, OSError, TypeError, ValueError, yaml.YAMLError) as error:
        source = kubeconfig or os.environ.get("KUBECONFIG") or "~/.kube/config"
        raise ApiError(0, f"{source} is missing, or names no usable cluster: {error}") from error
    return configuration, loader.current_context["context"].get("namespace", "default")


@asynccontextmanager
async def connect(
    context: str | None = None, kubeconfig: str | None = None
) -> AsyncIterator[Client]:
    configuration, namespace = await configure(context, kubeconfig)
    # Each watch holds a connection, and with a limit a write could wait behind them for ever.
    configuration.connection_pool_maxsize = 0
    async with client.ApiClient(configuration) as api:
        api.user_agent = FIELD_MANAGER
        yield Client(api, namespace)
