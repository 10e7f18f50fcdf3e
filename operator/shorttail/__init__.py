"""Shorttail holds latency SLAs for AI inference on Kubernetes."""
