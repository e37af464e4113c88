# GPU machines that exist only while pods need them. `drover demo` uses this group.
#
#   drover apply -f examples/groups/elastic.yaml
#   drover sim apply -f examples/workloads/burst.yaml
#   drover describe elastic
metadata:
  name: elastic
spec:
  autoscaling:
    min_node_count: 0
    max_node_count: 10
    scale_in_threshold_percent: 50  # a node with less than half of its GPUs requested
    scale_in_delay: 2s              # for this long may go; the default is 10 minutes
  template:
    resources:
      platform: gpu-l40s-d
      preset: 2gpu-64vcpu-384gb
    gpu_settings:
      drivers_preset: cuda12.8
    taints:
      - key: nvidia.com/gpu
        effect: NO_SCHEDULE
