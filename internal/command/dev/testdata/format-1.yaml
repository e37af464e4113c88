metadata: {name: web}
spec:
  fixed_node_count: 3
  template:
    resources: {platform: cpu-e2, preset: 4vcpu-16gb}
    metadata: {labels: {team: shop}}
    cloud_init_user_data: |
      #cloud-config
      users:
        - name: ops
          ssh_authorized_keys: [ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIB651ZSIW4pVvLsG+kB38KSTuGnVd1ZGyZMZ6VOy/OXN ops]
---
metadata: {name: batch}
spec:
  project: ml
  autoscaling: {min_node_count: 1, max_node_count: 2}
  template:
    resources: {platform: cpu-e2, preset: 4vcpu-16gb}
