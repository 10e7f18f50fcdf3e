"""Prometheus: the queries for each engine, their results, and what those say of each pool."""
