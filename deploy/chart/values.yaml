# Drover's configuration, as docs/configuration.md describes it. It needs `installation` and `clusters`.
#
# Write each file as secret/NAME/KEY or configmap/NAME/KEY. It is mounted only into the services that read it.
# token/AUDIENCE is a token of that service's own account, which the kubelet renews.
# A cluster without a kubeconfig is the one that the chart is installed in, and gets the services' roles.
config:
  # Without a url, the chart runs a NATS of its own, with `replicas` servers: 3, unless you say 1 or 5.
  nats: {}
  # Without a url, the chart runs a Redis of its own.
  redis: {}
  api:
    # With issuers in `oidc`, set this to null to do without a tokens file.
    tokens_file: secret/drover-tokens/tokens.yaml

image:
  repository: ghcr.io/drover-project/drover
  # Default: the chart's appVersion. It may end in @sha256:DIGEST.
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# Installs the definition of NodeGroup objects, unless the cluster has one from elsewhere. `helm uninstall` leaves it.
installCRDs: true
# Lets the provisioner keep admission policies, which groups with a `project` need.
soleTenancy: false
# The namespaces in which the drainer may run the Jobs of hooks. It can then run any pod that they admit.
hookNamespaces: []
# For the sim provider: a PersistentVolumeClaim that the provisioners share. It is mounted at /var/lib/drover.
simClaim: ""
# For config.history.archive_dir: a PersistentVolumeClaim that the status-aggregators share. It is mounted at /var/lib/drover/archive.
archiveClaim: ""

# Where every pod of the chart may run. None ever runs on a node of a Drover group.
placement:
  nodeSelector: {}
  # A new cluster may have no other nodes than those of its control plane.
  tolerations:
    - {key: node-role.kubernetes.io/control-plane, operator: Exists, effect: NoSchedule}
  priorityClassName: ""

# For each of the eight services.
pods:
  replicas: 2
  logLevel: info
  resources:
    requests: {cpu: 50m, memory: 128Mi}
  # As in a container. The OTEL_* variables go here.
  env: []
  labels: {}
  annotations: {}
  # For a cloud's identity webhook, such as eks.amazonaws.com/role-arn. Set it under services.provisioner.
  serviceAccountAnnotations: {}
  # For each audience, a token of the pod's service account is at /etc/drover/token/AUDIENCE.
  tokenAudiences: []
  # What the network policy lets them reach beside DNS and the chart's own NATS and Redis. The default is anything,
  # because the chart doesn't know the addresses of API servers, providers and collectors.
  egress: [{}]

# By a service's name, fields that replace those of `pods`. Its env is added to that of `pods`.
services: {}

apiService:
  # The other types need config.api.tls.
  type: ClusterIP
  annotations: {}

networkPolicy:
  enabled: true
  # Peers that may reach the api. `kubectl port-forward` needs none.
  apiFrom: []
  # Peers that may reach every service's port, for /metrics.
  metricsFrom: []

# For the Prometheus operator.
metrics:
  podMonitor: false
  # The text of a rules file, which becomes a PrometheusRule: --set-file metrics.rules=deploy/alerts.yaml
  rules: ""
  # Those by which your Prometheus selects the two.
  labels: {}
  # More fields of the PodMonitor's endpoint for the api, such as tlsConfig.
  apiEndpoint: {}

# The chart's own NATS and Redis. Their images need a shell, as the Alpine ones have.
nats:
  image: docker.io/library/nats:2.15.3-alpine
  storage: 10Gi
  # Default: the cluster's.
  storageClassName: ""
  resources:
    requests: {cpu: 100m, memory: 256Mi}
redis:
  image: docker.io/library/redis:8.8.0-alpine
  resources:
    requests: {cpu: 20m, memory: 64Mi}
