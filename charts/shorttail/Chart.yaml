apiVersion: v2
name: shorttail
description: A Kubernetes operator that holds latency SLAs for AI inference
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.30.0-0"
