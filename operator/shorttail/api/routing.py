"""`spec.routing`, and the backends that a route can name."""

from typing import Annotated

from pydantic import Field

from shorttail.api.fields import Duration, Hostname, Model, Name, ObjectName, Port, checked, rule

Percent = Annotated[float, Field(ge=0, le=100)]


class BackendRef(Model):
    """Any backend of Gateway API, such as a Service or an InferencePool."""

    model_config = checked(
        rule("has(self.port) || self.kind != 'Service'", "is required for a Service", "port")
    )

    group: Annotated[str, Field(max_length=253, pattern="^[-a-z0-9.]*$")] = ""
    """Its API group. Empty for a Service."""
    kind: Annotated[str, Field(max_length=63, pattern="^[A-Za-z][A-Za-z0-9]*$")] = "Service"
    """Its kind."""
    name: ObjectName
    """Its name."""
    namespace: Name | None = None
    """Its namespace, which then needs a ReferenceGrant. Defaults to this one."""
    port: Port | None = None
    """Its port."""


class Peer(Model):
    """Marks this region as another cluster, which has its own Shorttail operator."""

    backend_ref: BackendRef
    """A backend that leads to the other cluster's gateway."""
    max_traffic_percent: Percent = 100
    """The largest share of traffic to send to that cluster."""
    resource: ObjectName | None = None
    """The name of the AIDeployment in the other cluster, if it differs. Its namespace must be the
    same."""


class ParentRef(Model):
    """A Gateway that the route attaches to."""

    name: ObjectName
    """The Gateway's name."""
    namespace: Name | None = None
    """The Gateway's namespace. Defaults to this one."""
    section_name: ObjectName | None = None
    """One listener of the Gateway, by name."""
    port: Port | None = None
    """The Gateway's listeners on this port."""


class Header(Model):
    name: Annotated[str, Field(max_length=256, pattern="^[-A-Za-z0-9_.]+$")]
    """The header's name."""
    value: Annotated[str, Field(max_length=1024, pattern="^[!-~]([ -~]*[!-~])?$")]
    """Its exact value."""


Headers = Annotated[list[Header], Field(min_length=1, max_length=16)]


class ExistingRoute(Model):
    """An HTTPRoute of your own. Shorttail changes only the weights of the model's backends."""

    name: ObjectName
    """The HTTPRoute, in this namespace."""
    rule: ObjectName | None = None
    """The name of the rule that lists the pools' backends. Not needed if it is the only one."""


class Routing(Model):
    """The HTTPRoute that shares the traffic. Shorttail creates it, unless you give existing."""

    model_config = checked(
        rule(
            "has(self.parentRefs) != has(self.existing)",
            "give exactly one of parentRefs and existing",
            "parentRefs",
        ),
        *(
            rule(f"!(has(self.existing) && has(self.{f}))", "belongs in the existing route", f)
            for f in ("timeout", "omitTimeout", "primaryHeaders", "fallbackHeaders")
        ),
        rule(
            "!has(self.timeout) || !has(self.omitTimeout) || !self.omitTimeout",
            "does not go with timeout",
            "omitTimeout",
        ),
        rule(
            "!has(self.existing) || size(self.hostnames) == 0",
            "belongs in the existing route",
            "hostnames",
        ),
        rule(
            "!has(self.timeout) || !self.timeout.matches('[a-z]$')"
            " || duration(self.timeout) >= duration('1s')"
            " && duration(self.timeout) <= duration('24h')",
            "must be between 1s and 24h",
            "timeout",
        ),
    )

    parent_refs: Annotated[list[ParentRef], Field(min_length=1, max_length=32)] | None = None
    """The Gateways that serve the route."""
    hostnames: list[Hostname] = Field([], max_length=16)
    """The host names that the route answers to. All of the Gateway's when left out."""
    timeout: Duration | None = None
    """The longest that a whole response may take, a stream included. 1h when left out."""
    omit_timeout: bool | None = None
    """Leaves timeouts out of the route, for a gateway that refuses them, as GKE's does. The
    gateway's own timeout then applies."""
    primary_headers: Headers | None = None
    """A request with any of these headers always goes to the main model in this cluster."""
    fallback_headers: Headers | None = None
    """A request with any of these headers goes to the fallback, even beyond its
    maxTrafficPercent."""
    existing: ExistingRoute | None = None
