apiVersion: v2
name: drover
description: Managed node groups for self-managed Kubernetes
type: application
version: 0.1.0
appVersion: v0.1.0
kubeVersion: ">=1.30.0-0"
home: https://github.com/drover-project/drover
