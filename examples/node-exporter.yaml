# node-exporter as charts ship it, with a fixed port and probes of that port. Only the two marked
# lines differ, and any number of copies can now share a node.
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: node-exporter
spec:
  selector:
    matchLabels: {app: node-exporter}
  template:
    metadata:
      labels: {app: node-exporter}
      annotations:
        request.hostports.dev/exporter: tcp,replaces=metrics # added
    spec:
      hostNetwork: true
      securityContext: {runAsNonRoot: true, runAsUser: 65534}
      containers:
      - name: node-exporter
        image: localhost/hostport-examples:latest
        imagePullPolicy: IfNotPresent
        command: [prometheus-node-exporter]
        args:
        - --web.listen-address=:$(HOSTPORT_EXPORTER) # was :9100
        ports:
        - {name: metrics, containerPort: 9100}
        livenessProbe:
          httpGet: {path: /, port: 9100}
        readinessProbe:
          httpGet: {path: /, port: metrics}
        securityContext: {readOnlyRootFilesystem: true}
---
apiVersion: v1
kind: Service
metadata:
  name: node-exporter
spec:
  clusterIP: None
  selector: {app: node-exporter}
  ports:
  - {name: metrics, port: 9100, targetPort: metrics}
