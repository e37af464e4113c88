# One node that rolls itself back if the pods that it moves don't recover. `drover demo` uses this group.
#
#   drover apply -f examples/groups/web.yaml --wait
#   drover sim apply -f examples/workloads/checkout.yaml
#
# Then change the version to 1.32, which works, and to 1.33, on which checkout fails.
metadata:
  name: web
spec:
  version: "1.31"
  fixed_node_count: 1
  strategy:
    on_failure: ROLL_BACK
    workload_timeout: 1m  # how long moved pods get to be ready again
  template:
    resources: {platform: cpu-e2, preset: 4vcpu-16gb}
