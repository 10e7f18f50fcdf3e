"""The running operator: the Lease, watches, polling, and the queue of resources to reconcile."""
