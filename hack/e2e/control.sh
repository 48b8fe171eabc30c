#!/usr/bin/env bash
# Controls a node of cluster.sh, with the arguments that Docker takes for a node of kind:
#
#   control.sh exec --interactive NODE COMMAND...
#   control.sh restart NODE
set -euo pipefail

work=${E2E_WORK:?run this beside the cluster of cluster.sh}
case $1 in
exec)
  namespaces=/proc/$(<"$work/$3.pid")/ns
  PATH=$work/built:$PATH exec nsenter --mount="$namespaces/mnt" --net="$namespaces/net" --pid="$namespaces/pid_for_children" "${@:4}"
  ;;
restart)
  # This is a loss of power: the node ends with its first process, and cluster.sh boots it again.
  kill -KILL "$(<"$work/$2.pid")"
  ;;
*) exit 2 ;;
esac
