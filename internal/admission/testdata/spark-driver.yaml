# A Spark driver, whose numbers are in the pod, a properties file and a headless Service.
apiVersion: v1
kind: ConfigMap
metadata: {name: driver-conf}
data:
  spark.properties: |
    spark.driver.host=driver-svc
    spark.driver.port=7078
---
apiVersion: v1
kind: Service
metadata: {name: driver-svc}
spec:
  clusterIP: None
  selector: {role: driver}
  ports:
  - {name: driver-rpc-port, port: 7078, targetPort: 7078}
  - {name: blockmanager, port: 7079, targetPort: 7079}
  - {name: spark-ui, port: 4040, targetPort: 4040}
---
apiVersion: v1
kind: Pod
metadata:
  name: driver
  labels: {role: driver}
  annotations:
    request.hostports.dev/rpc: tcp,replaces=driver-rpc-port
    request.hostports.dev/blocks: tcp,replaces=blockmanager
    request.hostports.dev/ui: tcp,replaces=spark-ui
spec:
  hostNetwork: true
  restartPolicy: Never
  volumes: [{name: conf, configMap: {name: driver-conf}}]
  containers:
  - name: driver
    image: example.com/spark
    args: [driver, --properties-file, /conf/spark.properties]
    volumeMounts: [{name: conf, mountPath: /conf}]
    ports:
    - {name: driver-rpc-port, containerPort: 7078}
    - {name: blockmanager, containerPort: 7079}
    - {name: spark-ui, containerPort: 4040}
