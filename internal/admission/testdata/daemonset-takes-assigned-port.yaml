# A DaemonSet of the default scheduler, with a hostPort inside the default pool.
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: logship}
spec:
  selector: {matchLabels: {app: logship}}
  template:
    metadata: {labels: {app: logship}}
    spec:
      terminationGracePeriodSeconds: 1
      containers:
      - name: server
        image: localhost/hostport-examples:latest
        imagePullPolicy: IfNotPresent
        command: [busybox, sh, -c, "echo OTHER-TEAM >/tmp/index.html && exec busybox httpd -f -h /tmp -p 8080"]
        ports: [{containerPort: 8080, hostPort: 21663}]
