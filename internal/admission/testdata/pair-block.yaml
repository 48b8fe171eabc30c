# A game that takes a port and the next, and declares both.
apiVersion: apps/v1
kind: Deployment
metadata: {name: pair}
spec:
  replicas: 3
  selector: {matchLabels: {app: pair}}
  template:
    metadata:
      labels: {app: pair}
      annotations:
        request.hostports.dev/game: udp,count=2,replaces=play,env=SERVER_PORT
    spec:
      hostNetwork: true
      nodeSelector: {kubernetes.io/hostname: worker-2}
      containers:
      - name: game
        image: example.com/game
        ports:
        - {name: play, containerPort: 2456, protocol: UDP}
        - {name: query, containerPort: 2457, protocol: UDP}
---
apiVersion: v1
kind: Service
metadata: {name: pair}
spec:
  selector: {app: pair}
  ports:
  - {name: play, port: 2456, protocol: UDP, targetPort: play}
  - {name: query, port: 2457, protocol: UDP, targetPort: query}
