# Three web servers on the host network, behind an ordinary Service. From any pod:
#
#   wget -qO- http://hello
apiVersion: apps/v1
kind: Deployment
metadata:
  name: hello
spec:
  replicas: 3
  selector:
    matchLabels: {app: hello}
  template:
    metadata:
      labels: {app: hello}
      annotations:
        request.hostports.dev/web: tcp
    spec:
      hostNetwork: true
      dnsPolicy: ClusterFirstWithHostNet
      terminationGracePeriodSeconds: 1
      containers:
      - name: server
        image: busybox:1.37
        command: [busybox, sh, -c, "echo hello from port $HOSTPORT_WEB >/tmp/index.html && exec busybox httpd -f -h /tmp -p $HOSTPORT_WEB"]
---
apiVersion: v1
kind: Service
metadata:
  name: hello
spec:
  selector: {app: hello}
  ports:
  - {name: web, port: 80, targetPort: web}
