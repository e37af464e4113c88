#!/usr/bin/env bash
# Fails unless the generated code is exactly what the schemas give. It changes nothing.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

buf generate --output "$scratch/wanted"
mkdir "$scratch/present"
find internal pkg -name '*.pb.go' -o -name '*.connect.go' | tar -cf - -T - | tar -xf - -C "$scratch/present"

if ! (cd "$scratch" && diff -ru present wanted); then
	echo "The generated code is out of date; run 'make generate', and delete the files of removed schemas" >&2
	exit 1
fi
