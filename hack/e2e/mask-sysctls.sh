#!/usr/bin/env bash
# A kubelet insists on these settings, which belong to the whole machine. This
# shows it plain files instead. Run it only in a node's own mount namespace.
set -euo pipefail

for setting in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 \
  kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
  file=$(mktemp -p /run)
  echo "${setting#*=}" >"$file"
  mount --bind "$file" "/proc/sys/${setting%=*}"
done
