# LiveKit with its usual ports. Only the pod's annotations differ, and any number of servers can now
# share a node, each with a UDP range of its own. With no Redis to join them, each has its own rooms.
# They wait for a key:
#
#   kubectl create secret generic livekit --from-literal=keys="demo: $(openssl rand -hex 32)"
apiVersion: v1
kind: ConfigMap
metadata:
  name: livekit
data:
  config.yaml: |
    port: 7880
    rtc:
      tcp_port: 7881
      port_range_start: 50000
      port_range_end: 60000
      use_external_ip: false
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: livekit
spec:
  replicas: 3
  selector:
    matchLabels: {app: livekit}
  template:
    metadata:
      labels: {app: livekit}
      annotations:
        # LiveKit takes these variables over its configuration.
        request.hostports.dev/http: tcp,replaces=http,env=LIVEKIT_PORT
        request.hostports.dev/rtc-tcp: tcp,replaces=rtc-tcp,env=LIVEKIT_RTC_TCP_PORT
        request.hostports.dev/media: udp,count=200,env=LIVEKIT_RTC_PORT_RANGE_START
        env.hostports.dev/LIVEKIT_RTC_PORT_RANGE_END: $(HOSTPORT_LAST_MEDIA)
        env.hostports.dev/NODE_IP: $(HOSTPORT_ADDRESS_IPV4)
    spec:
      hostNetwork: true
      dnsPolicy: ClusterFirstWithHostNet
      containers:
      - name: livekit
        image: livekit/livekit-server:v1.13.5
        env:
        - name: LIVEKIT_CONFIG
          valueFrom: {configMapKeyRef: {name: livekit, key: config.yaml}}
        - name: LIVEKIT_KEYS
          valueFrom: {secretKeyRef: {name: livekit, key: keys}}
        ports:
        - {name: http, containerPort: 7880}
        - {name: rtc-tcp, containerPort: 7881, hostPort: 7881}
        livenessProbe:
          httpGet: {path: /, port: http}
        readinessProbe:
          httpGet: {path: /, port: http}
---
apiVersion: v1
kind: Service
metadata:
  name: livekit
spec:
  clusterIP: None
  selector: {app: livekit}
  ports:
  - {name: http, port: 7880, targetPort: http}
