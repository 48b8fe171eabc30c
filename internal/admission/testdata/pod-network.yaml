# A pod that needs both the namespace's label and the node agent.
apiVersion: v1
kind: Pod
metadata:
  name: podnet
  labels: {app: podnet}
  annotations:
    request.hostports.dev/web: 8080/tcp
spec:
  terminationGracePeriodSeconds: 1
  containers:
  - name: server
    image: localhost/hostport-examples:latest
    imagePullPolicy: IfNotPresent
    command: [busybox, sh, -c, "echo podnet $HOSTPORT_ADDRESS:$HOSTPORT_WEB >/tmp/index.html && exec busybox httpd -f -h /tmp -p 8080"]
