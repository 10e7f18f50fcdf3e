"""A thin layer over the Kubernetes API, in plain dictionaries."""
