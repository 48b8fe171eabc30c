#!/usr/bin/env bash
# Undoes "kubectl apply -f install.yaml", and leaves nothing but the pools. It runs cleanup.yaml, which is beside it, as "helm uninstall" would.
set -euo pipefail
cleanup=$(dirname "$0")/cleanup.yaml
ours=--selector=app.kubernetes.io/part-of=hostport-scheduler

kubectl delete "$ours" mutatingwebhookconfigurations,validatingadmissionpolicybindings,validatingadmissionpolicies
if kubectl api-resources --api-group=admissionregistration.k8s.io --output=name | grep mutatingadmissionpolicies >/dev/null; then
  kubectl delete "$ours" mutatingadmissionpolicybindings,mutatingadmissionpolicies
fi
kubectl delete "$ours" --namespace=kube-system deployments,daemonsets,poddisruptionbudgets,services,configmaps,rolebindings,roles,serviceaccounts
kubectl delete "$ours" clusterrolebindings,clusterroles
kubectl delete "$ours" --field-selector='metadata.name!=hostportpools.hostports.dev' customresourcedefinitions

trap 'kubectl delete --filename="$cleanup" --ignore-not-found' EXIT
kubectl apply --filename="$cleanup"
if ! kubectl wait --namespace=kube-system --for=condition=Complete --timeout=250s job/hostport-cleanup; then
  kubectl logs --namespace=kube-system job/hostport-cleanup
  exit 1
fi
