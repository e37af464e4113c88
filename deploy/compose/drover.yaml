# The configuration of docker-compose.yml. Its two clusters are one Kubernetes, with two kinds of machines.
installation: compose
nats: {url: "nats://nats:4222"}
redis: {url: "redis://redis:6379/0"}
secrets: {key_files: [/keys/secrets.key]}
default_cluster: sim
clusters:
  - name: sim
    kubeconfig: /keys/kubeconfig
    provider:
      sim: {state_dir: /machines, boot_time: 2s}

  # Its provisioner runs only in the profile "docker".
  - name: docker
    kubeconfig: /keys/kubeconfig
    provider:
      docker: {host: "unix:///var/run/docker.sock", network: drover-nodes, pod_cidr: 10.240.0.0/12}
    join:
      api_server: https://kube-apiserver:6443
      ca_file: /keys/ca.crt
    machines: {poll_interval: 2s}
    catalog:
      platforms:
        - name: container
          presets:
            - {name: small, vcpus: 1, memory_gibibytes: 1}
            - {name: medium, vcpus: 2, memory_gibibytes: 2}
      images:
        - {kubernetes_version: 1.34.3, infra_version: 1, os: debian12, platforms: [container], id: "drover-node:1.34"}
