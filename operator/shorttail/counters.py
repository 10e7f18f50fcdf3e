"""What the operator counts about itself. `api.metrics` has the figures about resources."""

from prometheus_client import Counter, Gauge

LEADER = Gauge("shorttail_leader", "1 while this replica holds the Lease")
PASSES = Counter("shorttail_passes", "Times that every resource was queued to be reconciled")
RECONCILES = Counter("shorttail_reconciles", "Reconciles, by outcome", ["outcome"])
EVENTS = Counter("shorttail_events", "Events that the operator has recorded", ["reason"])
API_REQUESTS = Counter(
    "shorttail_api_requests", "Requests to the API server, except watches", ["method"]
)
QUERIES = Counter("shorttail_prometheus_queries", "Queries to Prometheus", ["kind"])
HISTORY_PENDING = Gauge("shorttail_history_pending", "Resources whose history has yet to load")
