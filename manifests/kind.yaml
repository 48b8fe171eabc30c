# The cluster of "make kind-up" and "make e2e-kind".
apiVersion: kind.x-k8s.io/v1alpha4
kind: Cluster
networking:
  ipFamily: dual
nodes:
- role: control-plane
- role: worker
- role: worker
