#!/usr/bin/env bash
# Runs before kind's own entrypoint, in the locally built node.
set -euo pipefail

# A node is privileged, so it could write the machine's own sysctls. Only those
# under net belong to the node.
mount --bind /proc/sys /proc/sys
mount --bind /proc/sys/net /proc/sys/net
/kind/bin/mask-sysctls.sh
mount -o remount,bind,ro /proc/sys

# kind would choose fuse-overlayfs if Docker uses it, and Debian has no such
# snapshotter. It is not needed, since containerd keeps its layers on a volume.
export KIND_EXPERIMENTAL_CONTAINERD_SNAPSHOTTER=${KIND_EXPERIMENTAL_CONTAINERD_SNAPSHOTTER:-overlayfs}
exec /usr/local/bin/entrypoint "$@"
