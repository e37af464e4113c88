# The image of a node for the docker provider:
#
#   docker build --tag drover-node:1.34 deploy/node
FROM debian:bookworm-slim

ARG KUBERNETES_VERSION=1.34.3

RUN apt-get update \
	&& apt-get install --yes --no-install-recommends \
		ca-certificates containerd containernetworking-plugins curl iproute2 iptables runc \
	&& rm -rf /var/lib/apt/lists/* \
	&& mkdir -p /opt/cni \
	&& cp -r /usr/lib/cni /opt/cni/bin

RUN url="https://dl.k8s.io/release/v$KUBERNETES_VERSION/bin/linux/$(dpkg --print-architecture)/kubelet" \
	&& curl --fail --silent --show-error --location --output /usr/local/bin/kubelet "$url" \
	&& echo "$(curl --fail --silent --show-error --location "$url.sha256")  /usr/local/bin/kubelet" | sha256sum --check \
	&& chmod 755 /usr/local/bin/kubelet

COPY entrypoint.sh /usr/local/bin/drover-node
ENTRYPOINT ["/bin/sh", "/usr/local/bin/drover-node"]
