# One group over three zones and five sizes, which keeps the cheapest nodes that fit its pods.
#
#   drover apply -f examples/groups/general.yaml
#   drover sim apply -f examples/workloads/web.yaml
#   drover nodes general
metadata:
  name: general
spec:
  zones: [zone-a, zone-b, zone-c]
  autoscaling:
    max_node_count: 50
    limits: {vcpus: 400}
    scale_in_threshold_percent: 100  # any node that isn't full may be swapped for a cheaper one
  maintenance:
    max_node_age: 30d
  template:
    resources: {platform: cpu-e2, preset: 4vcpu-16gb}
    alternatives:
      - preset: 2vcpu-8gb
      - preset: 8vcpu-32gb
      - preset: 16vcpu-64gb
      - preset: 32vcpu-128gb
