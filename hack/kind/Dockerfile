# A kind node that is built without pulling anything. node-image.sh fills the context.
FROM scratch
ADD node-rootfs.tar /

# kind's own entrypoint and units. They expect containerd under /usr/local.
COPY kind-files/ /
COPY mask-sysctls.sh entrypoint.sh /kind/bin/
RUN chmod 755 /usr/local/bin/* /kind/bin/* && \
    ln -s /usr/bin/containerd /usr/local/bin/ && \
    mkdir -p /opt/cni /etc/kubernetes/manifests && ln -s /usr/lib/cni /opt/cni/bin && \
    ctr oci spec | jq 'del(.process.rlimits)' >/etc/containerd/cri-base.json && \
    sed -i '/^KUBELET_EXTRA_ARGS=/s/$/ --fail-cgroupv1=false/' /etc/default/kubelet

# A node must leave the machine's devices, modules, log and sysctls alone.
RUN rm -f /etc/systemd/system/*.wants/* /lib/systemd/system/multi-user.target.wants/* && \
    echo ReadKMsg=no >>/etc/systemd/journald.conf && \
    systemctl mask systemd-sysctl.service systemd-udevd.service systemd-modules-load.service systemd-binfmt.service \
      systemd-pstore.service systemd-random-seed.service systemd-tmpfiles-setup.service && \
    systemctl enable containerd.service kubelet.service undo-mount-hacks.service

COPY kubeadm kubectl kubelet crictl /usr/bin/
COPY podnet.yaml /kind/manifests/default-cni.yaml
COPY images/ /kind/images/

# The layers are unpacked when a node first runs them, since that needs mounts.
RUN kubeadm version --output=short >/kind/version && \
    pause=$(kubeadm config images list --kubernetes-version="$(cat /kind/version)" | grep /pause:) && \
    sed -i "s|sandbox_image = .*|sandbox_image = \"$pause\"|" /etc/containerd/config.toml && \
    printf 'version = 2\ndisabled_plugins = ["io.containerd.grpc.v1.cri"]\n' >/tmp/import.toml && \
    { containerd --config=/tmp/import.toml --log-level=error & } && \
    until [ -S /run/containerd/containerd.sock ]; do kill -0 $! && sleep 0.1 || exit; done && \
    for image in /kind/images/*.tar; do ctr --namespace=k8s.io images import --no-unpack "$image" || exit; done && \
    kill $! && wait && rm -r /kind/images /tmp/import.toml

ENV container=docker
STOPSIGNAL SIGRTMIN+3
ENTRYPOINT ["/kind/bin/entrypoint.sh", "/sbin/init"]
