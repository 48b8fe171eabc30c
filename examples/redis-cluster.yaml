# A Redis Cluster of six members, for clients outside Kubernetes. With keep, a member
# comes back on the same node and numbers, so its peers and clients still find it.
# It needs a default StorageClass. It has no password, so keep the pool's ports behind a firewall. To join the members:
#
#   redis-cli --cluster create --cluster-replicas 1 --cluster-yes \
#     $(kubectl hostports endpoints service/redis --wait --min-pods 6 -o hostport)
apiVersion: v1
kind: ConfigMap
metadata:
  name: redis
data:
  redis.conf: |
    port $(HOSTPORT_CLIENT)
    cluster-enabled yes
    cluster-port $(HOSTPORT_BUS)
    cluster-announce-ip $(HOSTPORT_ADDRESS_IPV4)
    protected-mode no
    dir /data
    appendonly yes
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: redis
spec:
  serviceName: redis
  replicas: 6
  # Gives a member time to catch up before the next one is restarted.
  minReadySeconds: 5
  selector:
    matchLabels: {app: redis}
  template:
    metadata:
      labels: {app: redis}
      annotations:
        request.hostports.dev/client: tcp,keep
        request.hostports.dev/bus: tcp,keep
        hostports.dev/render: config
    spec:
      hostNetwork: true
      dnsPolicy: ClusterFirstWithHostNet
      topologySpreadConstraints:
      - {maxSkew: 1, topologyKey: kubernetes.io/hostname, whenUnsatisfiable: ScheduleAnyway, labelSelector: {matchLabels: {app: redis}}}
      containers:
      - name: redis
        image: localhost/hostport-examples:latest
        imagePullPolicy: IfNotPresent
        command: [redis-server, /etc/redis/redis.conf]
        readinessProbe:
          tcpSocket: {port: client}
          periodSeconds: 2
          timeoutSeconds: 5
        volumeMounts:
        - {name: config, mountPath: /etc/redis}
        - {name: data, mountPath: /data}
      volumes:
      - name: config
        configMap: {name: redis}
  volumeClaimTemplates:
  - metadata:
      name: data
    spec:
      accessModes: [ReadWriteOnce]
      resources:
        requests: {storage: 1Gi}
---
apiVersion: v1
kind: Service
metadata:
  name: redis
spec:
  clusterIP: None
  selector: {app: redis}
  ports:
  - {name: client, port: 6379, targetPort: client}
