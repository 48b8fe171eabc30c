# What "make kind-up" leaves running: four servers that all listen on port 7777 of
# the pod network, each behind a host port of its own. They answer any line with their name.
apiVersion: v1
kind: Namespace
metadata:
  name: games
  labels: {hostports.dev/allow-forwarding: "true"}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: echo, namespace: games}
spec:
  replicas: 4
  selector:
    matchLabels: {app: echo}
  template:
    metadata:
      labels: {app: echo}
      annotations:
        request.hostports.dev/game: 7777/tcp+udp
    spec:
      containers:
      - name: server
        image: localhost/hostport-e2e-server:latest
        imagePullPolicy: Never
        args: ["7777"]
        env:
        - name: POD_NAME
          valueFrom: {fieldRef: {fieldPath: metadata.name}}
        readinessProbe:
          tcpSocket: {port: 7777}
          periodSeconds: 2
