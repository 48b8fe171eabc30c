# Pods on the host network that Prometheus finds by the usual annotation.
apiVersion: apps/v1
kind: Deployment
metadata: {name: scraped}
spec:
  replicas: 3
  selector: {matchLabels: {app: scraped}}
  template:
    metadata:
      labels: {app: scraped}
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "8000"
        request.hostports.dev/metrics: tcp,replaces=8000,env=METRICS_PORT
    spec:
      hostNetwork: true
      nodeSelector: {kubernetes.io/hostname: worker-1}
      containers:
      - name: app
        image: example.com/app
        ports: [{name: metrics, containerPort: 8000}]
