# One pod on every node, whatever its taints. A drain leaves a DaemonSet's pods alone.
#
#   drover sim apply -f examples/workloads/node-agent.yaml
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: node-agent
spec:
  selector:
    matchLabels:
      app: node-agent
  template:
    metadata:
      labels:
        app: node-agent
    spec:
      tolerations:
        - operator: Exists
      containers:
        - name: agent
          image: example.com/node-agent:1
          resources:
            requests:
              cpu: 100m
              memory: 128Mi
