# An operator's webhook on the host network. Its Service gives a number, and its probes' port is not declared.
apiVersion: apps/v1
kind: Deployment
metadata: {name: hook}
spec:
  replicas: 3
  selector: {matchLabels: {app: hook}}
  template:
    metadata:
      labels: {app: hook}
      annotations:
        request.hostports.dev/hook: tcp,replaces=9443
        request.hostports.dev/health: tcp
    spec:
      hostNetwork: true
      nodeSelector: {kubernetes.io/hostname: worker-1}
      containers:
      - name: manager
        image: example.com/manager
        args: ["--webhook-port=$(HOSTPORT_HOOK)", "--health-probe-bind-address=:$(HOSTPORT_HEALTH)", "--metrics-bind-address=0"]
        ports: [{name: webhook-server, containerPort: 9443}]
        livenessProbe: {httpGet: {path: /healthz, port: 8081}}
        readinessProbe: {httpGet: {path: /readyz, port: 8081}}
---
apiVersion: v1
kind: Service
metadata: {name: hook}
spec:
  selector: {app: hook}
  ports: [{port: 443, targetPort: 9443}]
