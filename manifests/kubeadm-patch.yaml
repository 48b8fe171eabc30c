# Turns kubeadm's static pod for kube-scheduler into one for this scheduler.
# See "Replacing the default scheduler" in docs/install.md.
- {op: replace, path: /spec/containers/0/image, value: IMAGE}
- {op: replace, path: /spec/containers/0/command/0, value: /scheduler}
- {op: add, path: /spec/containers/0/command/-, value: --config=/etc/kubernetes/hostport-scheduler.yaml}
- op: add
  path: /spec/volumes/-
  value: {name: hostports, hostPath: {path: /etc/kubernetes/hostport-scheduler.yaml, type: File}}
- op: add
  path: /spec/containers/0/volumeMounts/-
  value: {name: hostports, mountPath: /etc/kubernetes/hostport-scheduler.yaml, readOnly: true}
# The image runs as another user, and only root can read kubeadm's kubeconfig.
- {op: add, path: /spec/securityContext/runAsUser, value: 0}
# A standby fills no caches, so it never passes /readyz.
- {op: replace, path: /spec/containers/0/readinessProbe/httpGet/path, value: /healthz}
