# With sticky, db-0 gets the same number each time it is created, on any node
# where that number is free, so clients and firewall rules can keep it.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: db
spec:
  replicas: 2
  selector:
    matchLabels: {app: db}
  template:
    metadata:
      labels: {app: db}
      annotations:
        request.hostports.dev/client: tcp,sticky
    spec:
      hostNetwork: true
      dnsPolicy: ClusterFirstWithHostNet
      terminationGracePeriodSeconds: 1
      containers:
      - name: db
        # A web server stands in for the database.
        image: busybox:1.37
        command: [busybox, httpd, -f, -h, /tmp, -p, $(HOSTPORT_CLIENT)]
