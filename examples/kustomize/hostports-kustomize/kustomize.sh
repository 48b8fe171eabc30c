#!/bin/sh
# Applies the Kustomize directory $1 to the manifest on standard input, which that directory lists as rendered.yaml.
set -eu

if [ $# -ne 1 ] || [ ! -f "$1/kustomization.yaml" ]; then
  echo "give one directory that has a kustomization.yaml, with Helm as --post-renderer-args=DIRECTORY" >&2
  exit 1
fi
# A rendered chart can have Secrets, so it stays out of that directory.
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cp -RL -- "$1/." "$work"
cat >"$work/rendered.yaml"
manifest=$(kubectl kustomize "$work")
# Kustomize passes over a patch whose target matches nothing.
case $manifest in
*request.hostports.dev/*) printf '%s\n' "$manifest" ;;
*)
  echo "no pod has a request.hostports.dev/ annotation: check the targets in $1/kustomization.yaml" >&2
  exit 1
  ;;
esac
