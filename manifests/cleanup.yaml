# Generated from manifests/chart by "make generate"; do not edit.
---
# Source: hostport-scheduler/templates/cleanup.yaml
apiVersion: v1
kind: ServiceAccount
metadata:
  name: hostport-cleanup
  namespace: "kube-system"
  annotations:
    helm.sh/hook: post-delete
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded,hook-failed


---
# Source: hostport-scheduler/templates/cleanup.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: hostport-cleanup
  annotations:
    helm.sh/hook: post-delete
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded,hook-failed
rules:
- {apiGroups: [apps], resources: [deployments], resourceNames: [hostport-controller], verbs: [get]}
- {apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [list, deletecollection]}
- {apiGroups: [""], resources: [nodes], verbs: [list]}
- {apiGroups: [""], resources: [pods], verbs: [list, patch, delete]}
- {apiGroups: [""], resources: [nodes/status], verbs: [patch]}
- {apiGroups: [""], resources: [services], resourceNames: [hostport-status], verbs: [delete]}
- {apiGroups: [""], resources: [secrets], resourceNames: [hostport-controller-tls], verbs: [delete]}
- {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: ["hostport-controller","hostport-scheduler"], verbs: [delete]}


---
# Source: hostport-scheduler/templates/cleanup.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: hostport-cleanup
  annotations:
    helm.sh/hook: post-delete
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded,hook-failed
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: hostport-cleanup}
subjects:
- {kind: ServiceAccount, name: hostport-cleanup, namespace: "kube-system"}


---
# Source: hostport-scheduler/templates/cleanup.yaml
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: hostport-agent-cleanup
  namespace: "kube-system"
  annotations:
    helm.sh/hook: post-delete
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded,hook-failed
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: hostport-agent-cleanup}
  template:
    metadata:
      labels: {app.kubernetes.io/name: hostport-agent-cleanup}
    spec:
      nodeSelector: {hostports.dev/cleanup: "true"}
      tolerations: [{operator: Exists}]
      priorityClassName: "system-node-critical"
      imagePullSecrets: []
      hostNetwork: true
      automountServiceAccountToken: false
      securityContext:
        runAsUser: 0
        seccompProfile: {type: RuntimeDefault}
      containers:
      - name: cleanup
        image: "localhost/hostport-agent:0.3.0"
        imagePullPolicy: IfNotPresent
        args: [cleanup, --kernel-only, --stay, "--listen-address=[$(NODE_IP)]:9781"]
        env:
        - name: NODE_IP
          valueFrom: {fieldRef: {fieldPath: status.podIP}}
        # This is the agent's port, so the pod waits for the agent to stop, and nothing writes the rules back.
        ports:
        - {name: health, containerPort: 9781}
        readinessProbe:
          httpGet: {path: /readyz, port: health}
          periodSeconds: 1
        resources: {"requests":{"cpu":"10m","memory":"64Mi"}}
        securityContext:
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities: {drop: [ALL], add: [NET_ADMIN]}


---
# Source: hostport-scheduler/templates/cleanup.yaml
apiVersion: batch/v1
kind: Job
metadata:
  name: hostport-cleanup
  namespace: "kube-system"
  annotations:
    helm.sh/hook: post-delete
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded,hook-failed
    helm.sh/hook-weight: "1"
spec:
  backoffLimit: 1
  # Within the five minutes that Helm waits.
  activeDeadlineSeconds: 240
  ttlSecondsAfterFinished: 300
  template:
    spec:
      serviceAccountName: hostport-cleanup
      priorityClassName: "system-cluster-critical"
      imagePullSecrets: []
      nodeSelector: {"kubernetes.io/os":"linux"}
      tolerations: [{"effect":"NoSchedule","key":"node-role.kubernetes.io/control-plane","operator":"Exists"}]
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      restartPolicy: Never
      containers:
      - name: cleanup
        image: "localhost/hostport-scheduler:0.3.0"
        imagePullPolicy: IfNotPresent
        command: [/controller]
        resources: {"requests":{"cpu":"20m","memory":"64Mi"}}
        securityContext:
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities: {drop: [ALL]}
        args: [cleanup, --lease-namespace=kube-system, --scheduler-lease=hostport-scheduler]
        terminationMessagePolicy: FallbackToLogsOnError


