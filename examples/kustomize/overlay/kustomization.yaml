# Adds our annotations to a rendered chart. Copy this directory, and change the targets and the annotations.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
- rendered.yaml # ../hostports-kustomize/kustomize.sh supplies it
patches:
# The targets choose the objects. Kustomize ignores the names inside the patches.
- target: {kind: Deployment, labelSelector: app.kubernetes.io/name=web}
  patch: |
    apiVersion: apps/v1
    kind: Deployment
    metadata:
      name: any
    spec:
      template:
        metadata:
          annotations:
            request.hostports.dev/web: tcp,replaces=http,file=config/nginx.conf
- target: {kind: Service, labelSelector: app.kubernetes.io/name=web}
  patch: |
    apiVersion: v1
    kind: Service
    metadata:
      name: any
      annotations:
        hostports.dev/target-ports: 8080=web
