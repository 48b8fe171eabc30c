# Two TURN servers, each with a listening port and a block of 100 relay ports. They wait for a password:
#
#   kubectl create secret generic turn --from-literal=password="$(openssl rand -hex 16)"
apiVersion: v1
kind: ConfigMap
metadata:
  name: turn
data:
  turnserver.conf: |
    listening-port=$(HOSTPORT_TURN)
    min-port=$(HOSTPORT_RELAY)
    max-port=$(HOSTPORT_LAST_RELAY)
    external-ip=$(HOSTPORT_ADDRESS_IPV4)
    # Each of these would open a port that the pod does not hold.
    no-rfc5780
    no-tls
    no-dtls
    no-cli

    lt-cred-mech
    realm=example.com
    userdb=/tmp/turndb
    pidfile=/tmp/turnserver.pid
    log-file=stdout
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: turn
spec:
  replicas: 2
  selector:
    matchLabels: {app: turn}
  template:
    metadata:
      labels: {app: turn}
      annotations:
        request.hostports.dev/turn: tcp+udp
        request.hostports.dev/relay: udp,count=100,align=2
        hostports.dev/render: config
    spec:
      hostNetwork: true
      containers:
      - name: coturn
        image: localhost/hostport-examples:latest
        imagePullPolicy: IfNotPresent
        command: [turnserver, -c, /etc/coturn/turnserver.conf, "--user=demo:$(PASSWORD)"]
        env:
        - name: PASSWORD
          valueFrom: {secretKeyRef: {name: turn, key: password}}
        volumeMounts:
        - {name: config, mountPath: /etc/coturn}
      volumes:
      - name: config
        configMap: {name: turn}
---
# Clients look up _turn._udp.turn.NAMESPACE.svc.cluster.local, or a name that you map to it.
apiVersion: v1
kind: Service
metadata:
  name: turn
  annotations:
    hostports.dev/selector: app=turn
spec:
  clusterIP: None
  ipFamilyPolicy: SingleStack
  ipFamilies: [IPv4]
  ports:
  - {name: turn, port: 3478, protocol: UDP, targetPort: turn}
