metadata:
  name: workers
spec:
  fixed_node_count: 3
  template:
    resources: {platform: container, preset: small}
