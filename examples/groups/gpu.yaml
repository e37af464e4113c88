# Four GPU machines, kept for the pods that tolerate their taint. `drover demo` uses this group.
#
#   drover apply -f examples/groups/gpu.yaml --wait
#   drover sim apply -f examples/workloads/inference.yaml
#
# Then change drivers_preset to cuda12.8, and apply it again to see a rollout.
metadata:
  name: gpu
  labels:
    team: inference
spec:
  description: H100 machines for model serving
  version: "1.33"
  fixed_node_count: 4
  strategy:
    max_surge: 1            # never more than 5 machines
    max_unavailable: 0      # never fewer than 4 available nodes
    drain_timeout: 30m      # if pods still hold a node after this long,
    on_drain_timeout: HALT  # stop the rollout instead of deleting them
  template:
    resources:
      platform: gpu-h100-sxm
      preset: 8gpu-128vcpu-1600gb
    gpu_settings:
      drivers_preset: cuda12.4  # a node is ready only once it advertises nvidia.com/gpu
    boot_disk:
      type: NETWORK_SSD
      size_gibibytes: 512
    taints:
      - key: nvidia.com/gpu
        effect: NO_SCHEDULE
