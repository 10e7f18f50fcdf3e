"""The operator's own settings. The chart renders them from Helm values; resources never do."""

import json
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, ConfigDict, Field, model_validator

from shorttail.api.durations import seconds
from shorttail.api.fields import LABEL_NAME, Duration, Model, Name

# To YAML, a tenant called 7 is a number and `dedup: true` is a boolean.
Word = Annotated[str, BeforeValidator(lambda v: json.dumps(v) if isinstance(v, int | float) else v)]


class _Strict(Model):
    model_config = ConfigDict(extra="forbid")


class BasicAuth(_Strict):
    username_file: Path
    password_file: Path


class PrometheusSettings(_Strict):
    url: str = Field(pattern="^https?://.+")
    scrape_interval: Duration = "15s"
    timeout: Duration = "10s"
    headers: dict[str, Word] = Field({})
    params: dict[str, Word] = Field({})
    matchers: dict[Annotated[str, Field(pattern=f"^{LABEL_NAME}$")], Word] = Field({})
    bearer_token_file: Path | None = None
    basic_auth: BasicAuth | None = None
    ca_file: Path | None = None
    cert_file: Path | None = None
    key_file: Path | None = None

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.bearer_token_file and self.basic_auth:
            raise ValueError("give a bearer token or basic auth, not both")
        if bool(self.cert_file) != bool(self.key_file):
            raise ValueError("certFile and keyFile go together")
        if min(seconds(self.scrape_interval), seconds(self.timeout)) <= 0:
            raise ValueError("scrapeInterval and timeout must be above zero")
        return self


class PodMonitorSettings(_Strict):
    enabled: bool = True
    labels: dict[str, Word] = Field({})


class LeaseSettings(_Strict):
    name: str = "shorttail"
    namespace: str | None = None
    """Defaults to that of the kubeconfig's context."""


class Settings(_Strict):
    prometheus: PrometheusSettings
    namespaces: list[Name] = []
    """Those to watch. All when empty."""
    lease: LeaseSettings = LeaseSettings()
    log_format: Literal["Text", "JSON"] = "Text"
    helper_image: str = "shorttail"
    cluster_domain: str = "cluster.local"
    evict_pods: bool = False
    """Whether the operator has been given the right to."""
    pod_monitors: PodMonitorSettings = PodMonitorSettings()
