# Media relays, each with a signalling port and a block of 100 UDP ports that
# starts on an even number, as RTP wants. The blocks have a pool of their own, on
# the nodes labelled role=media. The pool needs poolSource API, the chart's default.
apiVersion: hostports.dev/v1alpha1
kind: HostPortPool
metadata:
  name: media
spec:
  ports: "10000-10299"
  nodeSelector:
    matchLabels: {role: media}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: media
spec:
  replicas: 2
  selector:
    matchLabels: {app: media}
  template:
    metadata:
      labels: {app: media}
      annotations:
        request.hostports.dev/http: tcp
        request.hostports.dev/rtp: udp,count=100,align=2,pool=media
    spec:
      hostNetwork: true
      dnsPolicy: ClusterFirstWithHostNet
      terminationGracePeriodSeconds: 1
      containers:
      - name: server
        # A web server that tells the range stands in for the media server.
        image: busybox:1.37
        command:
        - busybox
        - sh
        - -c
        - |
          echo "RTP at $HOSTPORT_ADDRESS:$HOSTPORT_RTP-$HOSTPORT_LAST_RTP" > /tmp/index.html
          exec busybox httpd -f -p "$HOSTPORT_HTTP" -h /tmp
