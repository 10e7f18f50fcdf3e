"""The watch cache: a slim copy of the Kubernetes objects that the operator reads."""
