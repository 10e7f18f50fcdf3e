"""A cluster in virtual time, around the operator's real reconcile step. Start at `simulation`.

Clients send requests one by one through a gateway to engines, whose latency follows from their
load. A Prometheus scrapes the engines, and Deployments start pods that take time to load. All of
those are models. The operator's own code reads them, decides, and writes objects and status.
"""
