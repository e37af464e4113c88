# Drover for a kind cluster on this computer. See docs/provider-docker.md.
installation: laptop
clusters:
  - name: kind
    kubeconfig: kubeconfig
    provider:
      docker: {host: "unix:///var/run/docker.sock", network: kind}
    machines: {poll_interval: 2s}
    catalog:
      platforms:
        - name: container
          presets:
            - {name: small, vcpus: 1, memory_gibibytes: 1}
            - {name: medium, vcpus: 2, memory_gibibytes: 2}
      images:
        - {kubernetes_version: 1.34.3, infra_version: 1, os: debian12, platforms: [container], id: "drover-node:1.34"}
