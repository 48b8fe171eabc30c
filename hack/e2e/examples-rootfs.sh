#!/usr/bin/env bash
# Writes to $1 a tar file of a small Debian with the servers that the examples run, for the architecture $2.
set -euo pipefail

if ! command -v mmdebstrap >/dev/null; then
  echo "$0: install Debian's package mmdebstrap first" >&2
  exit 1
fi
mkdir -p "$(dirname "$1")"
# The packages are only unpacked, so nothing in them runs, and any architecture can be built.
# shellcheck disable=SC2016  # mmdebstrap's shell expands it
mmdebstrap --variant=extract --format=tar --architectures="$2" \
  --include=coreutils,dash,socat,busybox,redis-server,coturn,nginx,sip-tester,prometheus-node-exporter \
  --dpkgopt='path-exclude=/usr/share/locale/*' --dpkgopt='path-exclude=/usr/share/man/*' \
  --extract-hook='mkdir -p -m 1777 "$1/tmp"' bookworm "$1.part"
mv "$1.part" "$1"
