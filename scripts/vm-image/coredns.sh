#!/usr/bin/env bash
# Builds CoreDNS as the file $1, with only the plugins that kubeadm's Corefile uses.
# conda-forge's is too old for that Corefile, and a build with every plugin takes many minutes.
set -euo pipefail

readonly module=github.com/coredns/coredns version=v1.15.0
readonly plugins=(cache errors forward health kubernetes loadbalance loop metrics ready reload)

source=$(mktemp -d)
trap 'rm -rf "$source"' EXIT
cd "$source"
{
	echo 'package main'
	printf "import _ \"$module/plugin/%s\"\n" "${plugins[@]}"
	echo "import \"$module/coremain\""
	echo 'func main() { coremain.Run() }'
} >main.go

export GOWORK=off CGO_ENABLED=0
go mod init coredns
go mod edit -require "$module@$version"
go build -mod=mod -trimpath -buildvcs=false -ldflags='-s -w' -o "$1" .
