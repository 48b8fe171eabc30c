#!/usr/bin/env bash
# Builds a kind node image, named $1, from Debian's packages and the programs in
# bin/e2e. "kind build node-image" cannot be used without a registry.
set -euo pipefail
cd "$(dirname "$0")/../.."

name=${1:?usage: node-image.sh IMAGE}
programs=bin/e2e cache=$PWD/bin/kind-node
if [[ $EUID != 0 ]] || ! command -v debootstrap >/dev/null; then
  echo "Building a node image needs root and Debian's package debootstrap." >&2
  exit 1
fi
work=$(mktemp -d)
trap 'rm -rf --one-file-system "$work"' EXIT
context=$work/context
mkdir -p "$cache/packages" "$context/images"

# rootfs NAME PACKAGE,... writes a small Debian as NAME-rootfs.tar, and keeps it for the next build.
rootfs() {
  local root=$work/$1 output=$cache/$1-rootfs.tar
  if [[ ! $output -nt $0 ]]; then
    echo "Installing Debian for the $1's image"
    debootstrap --variant=minbase --cache-dir="$cache/packages" --include="$2" bookworm "$root" >"$cache/debootstrap.log" ||
      { tail "$cache/debootstrap.log" >&2 && exit 1; }
    # kubeadm starts kube-proxy by this path.
    if [[ $1 == proxy ]]; then ln -s /kube-proxy "$root/usr/local/bin"; fi
    tar -c -f "$work/rootfs.tar" -C "$root" --exclude='./dev/*' --exclude='./var/cache/apt/*' --exclude='./usr/share/locale/*' .
    mv "$work/rootfs.tar" "$output"
  fi
}
rootfs proxy iptables,nftables
rootfs node systemd-sysv,dbus,containerd,runc,containernetworking-plugins,iptables,nftables,conntrack,iproute2,ethtool,kmod,procps,jq,curl

# image NAME PROGRAM [FLAG...] wraps a program for the node's containerd.
image() {
  go run ./hack/image --arches="$(go env GOARCH)" --user=0 --name="$1" --binary="$programs/$2" --output="$context/images/$2.tar" "${@:3}"
}
image localhost/podnet:local podnet
wanted=$("$programs/kubeadm" config images list --kubernetes-version="$("$programs/kubeadm" version --output=short)")
for reference in $wanted; do
  program=$(basename "${reference%:*}")
  case $program in
  kube-proxy) image "$reference" kube-proxy --rootfs="$cache/proxy-rootfs.tar" ;;
  pause) image "$reference" server ;;
  *) image "$reference" "$program" ;;
  esac
done

go mod download -C hack/tools sigs.k8s.io/kind
cp -r --no-preserve=mode "$(go list -C hack/tools -m -f '{{.Dir}}' sigs.k8s.io/kind)/images/base/files" "$context/kind-files"
cp "$cache/node-rootfs.tar" "$programs"/{kubeadm,kubectl,kubelet,crictl} hack/e2e/mask-sysctls.sh hack/kind/{Dockerfile,entrypoint.sh,podnet.yaml} "$context"
docker build --network=none --tag="$name" "$context"
