#!/usr/bin/env bash
# Makes the named programs available in .tools/bin. Running it again changes nothing.
set -euo pipefail

readonly kubernetes_version=1.34.3

tools="$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)/.tools"
readonly tools bin="$tools/bin"

usage() {
	cat >&2 <<-END
		usage: $0 NAME...
		From PATH or conda-forge: etcd kube-apiserver kube-controller-manager kube-scheduler kubectl redis-server
		By go install:            kwok nats-server golangci-lint buf protoc-gen-go protoc-gen-connect-go
	END
	exit 2
}

go_package() {
	case "$1" in
	kwok) echo sigs.k8s.io/kwok/cmd/kwok@v0.8.0 ;;
	nats-server) echo github.com/nats-io/nats-server/v2@v2.15.3 ;;
	golangci-lint) echo github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v2.15.0 ;;
	buf) echo github.com/bufbuild/buf/cmd/buf@v1.75.0 ;;
	protoc-gen-go) echo google.golang.org/protobuf/cmd/protoc-gen-go@v1.36.12 ;;
	protoc-gen-connect-go) echo connectrpc.com/connect/cmd/protoc-gen-connect-go@v1.21.1 ;;
	esac
}

conda_package() {
	case "$1" in
	etcd | redis-server) echo "$1" ;;
	kube-apiserver | kube-controller-manager | kube-scheduler) echo "kubernetes-server=$kubernetes_version" ;;
	kubectl) echo "kubernetes-client=$kubernetes_version" ;;
	esac
}

built_version() {
	go version -m "$1" 2>/dev/null | awk '$1 == "mod" { print $3 }'
}

install_with_go() {
	local name=$1 package=$2
	if ! command -v go >/dev/null; then
		echo "$name is built with Go, which is not on PATH; install Go and run this again" >&2
		exit 1
	fi
	if [[ "$(built_version "$bin/$name")" != "${package##*@}" ]]; then
		echo "Building $package" >&2
		GOWORK=off GOBIN="$bin" go install "$package"
	fi
}

install_from_path_or_conda() {
	local name=$1 package=$2 found
	local environment="conda/${package/=/-}"
	# A link into the environment of another version is left over from before the version changed.
	if [[ -L "$bin/$name" && "$(readlink "$bin/$name")" == ../conda/* && "$(readlink "$bin/$name")" != "../$environment/"* ]]; then
		rm "$bin/$name"
	fi
	if [[ -x "$bin/$name" ]]; then
		return
	fi
	if found=$(type -P "$name"); then
		ln -sf "$(cd "$(dirname "$found")" && pwd)/$name" "$bin/$name"
		return
	fi

	if [[ ! -x "$tools/$environment/bin/$name" ]]; then
		if ! command -v micromamba >/dev/null; then
			cat >&2 <<-END
				$name is not on PATH. Do one of these, and run this again:
				  - install it from its makers or with your package manager (the tests use Kubernetes $kubernetes_version);
				  - install micromamba, and this script takes it from conda-forge.
			END
			exit 1
		fi
		echo "Installing $package from conda-forge" >&2
		micromamba create --yes --quiet --prefix "$tools/$environment" --override-channels --channel conda-forge "$package"
	fi
	if [[ ! -x "$tools/$environment/bin/$name" ]]; then
		echo "conda-forge's $package has no $name for this platform; put one on PATH and run this again" >&2
		exit 1
	fi
	ln -sf "../$environment/bin/$name" "$bin/$name"
}

(($# > 0)) || usage
for name in "$@"; do
	if [[ -z "$(go_package "$name")$(conda_package "$name")" ]]; then
		echo "unknown program: $name" >&2
		usage
	fi
done

mkdir -p "$bin"
for name in "$@"; do
	if [[ -n "$(go_package "$name")" ]]; then
		install_with_go "$name" "$(go_package "$name")"
	else
		install_from_path_or_conda "$name" "$(conda_package "$name")"
	fi
done
