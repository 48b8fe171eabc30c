# A fleet of game servers, many to a node. Each gets a UDP port for play, and one
# number in both TCP and UDP for server browsers.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: game
spec:
  replicas: 4
  selector:
    matchLabels: {app: game}
  template:
    metadata:
      labels: {app: game}
      annotations:
        request.hostports.dev/game: udp
        request.hostports.dev/query: tcp+udp
    spec:
      # Declare no containerPort: on the host network it becomes a static host port.
      hostNetwork: true
      dnsPolicy: ClusterFirstWithHostNet
      containers:
      - name: server
        # An echo server stands in for the game.
        image: localhost/hostport-examples:latest
        imagePullPolicy: IfNotPresent
        command:
        - sh
        - -c
        - |
          echo "playing at $HOSTPORT_ADDRESS:$HOSTPORT_GAME"
          socat "TCP-LISTEN:$HOSTPORT_QUERY,fork,reuseaddr" PIPE &
          socat "UDP-RECVFROM:$HOSTPORT_QUERY,fork" PIPE &
          exec socat "UDP-RECVFROM:$HOSTPORT_GAME,fork" PIPE
---
# Publishes each server's public address and port, as SRV records and EndpointSlices.
apiVersion: v1
kind: Service
metadata:
  name: game
  annotations:
    hostports.dev/selector: app=game
spec:
  clusterIP: None
  # The stand-in listens only on IPv4.
  ipFamilyPolicy: SingleStack
  ipFamilies: [IPv4]
  ports:
  - {name: game, port: 7777, protocol: UDP, targetPort: game}
