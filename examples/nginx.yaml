# nginx on the host network, with 8080 in its file, its ports, its probes and its Service.
# Only the two marked annotations differ, and any number of replicas can now share a node.
apiVersion: v1
kind: ConfigMap
metadata:
  name: nginx
data:
  nginx.conf: |
    daemon off;
    pid /tmp/nginx.pid;
    events {}
    http {
      access_log off;
      client_body_temp_path /tmp/body;
      proxy_temp_path /tmp/proxy;
      fastcgi_temp_path /tmp/fastcgi;
      uwsgi_temp_path /tmp/uwsgi;
      scgi_temp_path /tmp/scgi;
      server {
        listen 8080;
        location / { return 200 "nginx on port $server_port\n"; }
      }
    }
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: nginx
spec:
  replicas: 3
  selector:
    matchLabels: {app: nginx}
  template:
    metadata:
      labels: {app: nginx}
      annotations:
        request.hostports.dev/web: tcp,replaces=8080,file=config/nginx.conf # added
    spec:
      hostNetwork: true
      dnsPolicy: ClusterFirstWithHostNet
      securityContext: {runAsNonRoot: true, runAsUser: 65534}
      containers:
      - name: nginx
        image: localhost/hostport-examples:latest
        imagePullPolicy: IfNotPresent
        command: [nginx, -c, /etc/nginx/nginx.conf]
        ports:
        - {name: http, containerPort: 8080}
        livenessProbe:
          tcpSocket: {port: http}
        readinessProbe:
          httpGet: {path: /, port: 8080}
        securityContext: {readOnlyRootFilesystem: true}
        volumeMounts:
        - {name: config, mountPath: /etc/nginx/nginx.conf, subPath: nginx.conf}
        - {name: tmp, mountPath: /tmp}
      volumes:
      - name: config
        configMap: {name: nginx}
      - name: tmp
        emptyDir: {}
---
apiVersion: v1
kind: Service
metadata:
  name: nginx
  annotations:
    hostports.dev/target-ports: 8080=web # added
spec:
  selector: {app: nginx}
  ports:
  - {name: http, port: 80, targetPort: 8080}
