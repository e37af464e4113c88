# A workload as its team keeps it.
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
  namespace: shop
  labels: &labels
    app: web
    released: 2026-03-01
spec:
  replicas: 3
  selector:
    matchLabels:
      app: web
  template:
    metadata:
      labels: *labels
      annotations:
        notes: |
          first
          ---
          second
    spec:
      automountServiceAccountToken: no
      containers:
        - name: main
          image: example.com/web:1
          ports:
            - containerPort: 8080
          readinessProbe:
            httpGet: {path: /ready, port: 8080}
          resources:
            requests: {cpu: 0.5, memory: 1Gi}
--- # The agent runs everywhere.
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: agent, namespace: kube-system}
spec:
  selector:
    matchLabels: {app: agent}
  template:
    metadata:
      labels: {app: agent}
    spec:
      priorityClassName: system-node-critical
      containers: [{name: main, image: example.com/agent:1}]
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: web, namespace: shop}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app: web}
---
# As kubectl get prints it.
apiVersion: v1
kind: Pod
metadata:
  name: shell
  creationTimestamp: "2026-01-01T00:00:00Z"
  resourceVersion: "8812"
  uid: 5f0c6a52-51d1-4a5e-8a0e-0c6b2d6f8a11
spec:
  containers: [{name: main, image: busybox}]
  preemptionPolicy: PreemptLowerPriority
  priority: 0
  schedulerName: default-scheduler
status:
  phase: Failed
---
