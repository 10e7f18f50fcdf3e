"""Reading the cluster and Prometheus into the Snapshot that `decide` takes."""
