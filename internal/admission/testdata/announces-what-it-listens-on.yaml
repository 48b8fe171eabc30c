# A media bridge on the pod network that listens on BRIDGE_PORT, and announces that number.
apiVersion: v1
kind: Pod
metadata:
  name: bridge
  annotations:
    request.hostports.dev/media: udp,replaces=media,env=BRIDGE_PORT,symmetric
spec:
  containers:
  - name: bridge
    image: example.com/bridge
    env: [{name: BRIDGE_PORT, value: "10000"}]
    ports: [{name: media, containerPort: 10000, hostPort: 10000, protocol: UDP}]
