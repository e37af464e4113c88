# The least that a group needs: a name, a size and a kind of machine.
#
#   drover apply -f examples/groups/minimal.yaml --wait
#
# It gets the control plane's Kubernetes version. A change to the template replaces
# its nodes one at a time, each only after a new one is ready.
metadata:
  name: minimal
spec:
  fixed_node_count: 3
  template:
    resources:              # `drover catalog` lists the choices
      platform: cpu-e2
      preset: 4vcpu-16gb
