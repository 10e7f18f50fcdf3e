"""What a pod takes from the API: its volumes' files and its containers' environment."""

import base64
import re
from pathlib import Path

from shorttail.kube.client import ApiError, Client
from shorttail.kube.kinds import Body, Kind

_CONFIG_MAP = Kind("", "v1", "configmaps", "ConfigMap")
_SECRET = Kind("", "v1", "secrets", "Secret")
_SERVICE_ACCOUNT = Kind("", "v1", "serviceaccounts", "ServiceAccount")
_TOKEN_SECONDS = 7 * 86400


def expand(text: str, environment: dict[str, str]) -> str:
    """`$(NAME)`, as the kubelet reads it in commands and values."""
    return re.sub(
        r"\$\$|\$\((\w+)\)",
        lambda match: environment.get(match[1], match[0]) if match[1] else "$",
        text,
    )


class Inputs:
    def __init__(self, client: Client, pod: Body) -> None:
        self._client, self._pod = client, pod
        self._namespace = pod["metadata"]["namespace"]

    async def fill(self, volume: Body, directory: Path) -> None:
        directory.mkdir(parents=True, exist_ok=True)
        for source in volume.get("projected", {}).get("sources", [volume]):
            for name, content in (await self._files(source)).items():
                (directory / name).parent.mkdir(parents=True, exist_ok=True)
                (directory / name).write_bytes(content)

    async def environment(self, container: Body) -> dict[str, str]:
        values: dict[str, str] = {}
        for source in container.get("envFrom", ()):
            kind = _SECRET if "secretRef" in source else _CONFIG_MAP
            data = await self._data(kind, source.get("secretRef") or source["configMapRef"])
            values |= {
                source.get("prefix", "") + key: value.decode() for key, value in data.items()
            }
        for variable in container.get("env", ()):
            source = variable.get("valueFrom", {})
            if "fieldRef" in source:
                values[variable["name"]] = self._field(source["fieldRef"]["fieldPath"])
            elif reference := source.get("secretKeyRef") or source.get("configMapKeyRef"):
                kind = _SECRET if "secretKeyRef" in source else _CONFIG_MAP
                data = await self._data(kind, reference)
                if reference["key"] in data:
                    values[variable["name"]] = data[reference["key"]].decode()
                elif not reference.get("optional"):
                    raise ApiError(404, f"{reference['name']} has no key {reference['key']}")
            else:
                values[variable["name"]] = expand(variable.get("value", ""), values)
        return values

    async def _files(self, source: Body) -> dict[str, bytes]:
        if token := source.get("serviceAccountToken"):
            return {token["path"]: await self._token(token)}
        if downward := source.get("downwardAPI"):
            fields = (item for item in downward["items"] if "fieldRef" in item)
            return {i["path"]: self._field(i["fieldRef"]["fieldPath"]).encode() for i in fields}
        if reference := source.get("secret") or source.get("configMap"):
            data = await self._data(_SECRET if "secret" in source else _CONFIG_MAP, reference)
            items = reference.get("items")
            return {i["path"]: data[i["key"]] for i in items if i["key"] in data} if items else data
        return {}

    async def _data(self, kind: Kind, reference: Body) -> dict[str, bytes]:
        try:
            name = reference.get("name") or reference["secretName"]
            data = (await self._client.get(kind, self._namespace, name)).get("data", {})
        except ApiError as error:
            if error.status == 404 and reference.get("optional"):
                return {}
            raise
        return {k: base64.b64decode(v) if kind is _SECRET else v.encode() for k, v in data.items()}

    async def _token(self, wanted: Body) -> bytes:
        path = _SERVICE_ACCOUNT.path(
            self._namespace, self._pod["spec"]["serviceAccountName"], "token"
        )
        audiences = [wanted["audience"]] if wanted.get("audience") else []
        request = {"spec": {"expirationSeconds": _TOKEN_SECONDS, "audiences": audiences}}
        answer = await self._client.request("POST", path, request)
        return str(answer["status"]["token"]).encode()

    def _field(self, path: str) -> str:
        section, field, *key = re.split(r"\.|\['|'\]", path, maxsplit=2)
        value = self._pod[section].get(field, "")
        return str((value or {}).get(key[0].removesuffix("']"), "") if key else value)
