# Cheap machines for work that can be interrupted, rolled fast and without extra quota.
#
#   drover apply -f examples/groups/batch.yaml --wait
metadata:
  name: batch
spec:
  fixed_node_count: 8
  strategy:
    max_surge: 0                # delete first, then create
    max_unavailable: 25%        # two of the eight at a time
    drain_timeout: 10m          # then the remaining pods are deleted
    startup_timeout: 5m         # a node that isn't ready by then is replaced
    on_failure: ROLL_BACK       # if new nodes keep failing, return to the last good revision
    metadata_updates: IN_PLACE  # new labels and taints reach the running nodes too
  template:
    resources:
      platform: cpu-d3
      preset: 16vcpu-64gb
    preemptible: {}
    metadata:
      labels:
        example.com/workload: batch
    taints:
      - key: example.com/workload
        value: batch
        effect: NO_SCHEDULE
