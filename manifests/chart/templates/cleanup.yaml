{{- /*
Helm creates these after it has deleted the release's objects, and deletes them again whether or not the Job succeeds.
Applied at any other time they do nothing: the Job stops if it finds the controller, and the DaemonSet runs only on nodes that the Job has labelled.
*/ -}}
{{- define "hostports.cleanup.metadata" -}}
name: {{ index . 1 }}
{{- if last . }}
namespace: {{ (first .).Release.Namespace | quote }}
{{- end }}
annotations:
  helm.sh/hook: post-delete
  helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded,hook-failed
{{- end }}
{{- $schedulerLease := ternary .Values.scheduler.lease "" .Values.scheduler.enabled }}
apiVersion: v1
kind: ServiceAccount
metadata: {{- include "hostports.cleanup.metadata" (list . "hostport-cleanup" true) | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {{- include "hostports.cleanup.metadata" (list . "hostport-cleanup" false) | nindent 2 }}
rules:
- {apiGroups: [apps], resources: [deployments], resourceNames: [hostport-controller], verbs: [get]}
- {apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [list, deletecollection]}
- {apiGroups: [""], resources: [nodes], verbs: [list]}
- {apiGroups: [""], resources: [pods], verbs: [list, patch, delete]}
- {apiGroups: [""], resources: [nodes/status], verbs: [patch]}
- {apiGroups: [""], resources: [services], resourceNames: [hostport-status], verbs: [delete]}
- {apiGroups: [""], resources: [secrets], resourceNames: [hostport-controller-tls], verbs: [delete]}
- {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: {{ list "hostport-controller" $schedulerLease | compact | toJson }}, verbs: [delete]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {{- include "hostports.cleanup.metadata" (list . "hostport-cleanup" false) | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: hostport-cleanup}
subjects:
- {kind: ServiceAccount, name: hostport-cleanup, namespace: {{ .Release.Namespace | quote }}}
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {{- include "hostports.cleanup.metadata" (list . "hostport-agent-cleanup" true) | nindent 2 }}
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: hostport-agent-cleanup}
  template:
    metadata:
      labels: {app.kubernetes.io/name: hostport-agent-cleanup}
    spec:
      nodeSelector: {hostports.dev/cleanup: "true"}
      tolerations: [{operator: Exists}]
      priorityClassName: {{ .Values.agent.priorityClassName | quote }}
      imagePullSecrets: {{ toJson .Values.imagePullSecrets }}
      hostNetwork: true
      automountServiceAccountToken: false
      securityContext:
        runAsUser: 0
        seccompProfile: {type: RuntimeDefault}
      containers:
      - name: cleanup
        image: {{ include "hostports.image" (list . .Values.agent.image) }}
        imagePullPolicy: {{ .Values.agent.image.pullPolicy }}
        args: [cleanup, --kernel-only, --stay, "--listen-address=[$(NODE_IP)]:{{ .Values.agent.port }}"]
        env:
        - name: NODE_IP
          valueFrom: {fieldRef: {fieldPath: status.podIP}}
        # This is the agent's port, so the pod waits for the agent to stop, and nothing writes the rules back.
        ports:
        - {name: health, containerPort: {{ .Values.agent.port }}}
        readinessProbe:
          httpGet: {path: /readyz, port: health}
          periodSeconds: 1
        resources: {{ toJson .Values.agent.resources }}
        securityContext:
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities: {drop: [ALL], add: [NET_ADMIN]}
---
apiVersion: batch/v1
kind: Job
metadata: {{- include "hostports.cleanup.metadata" (list . "hostport-cleanup" true) | nindent 2 }}
    helm.sh/hook-weight: "1"
spec:
  backoffLimit: 1
  # Within the five minutes that Helm waits.
  activeDeadlineSeconds: 240
  ttlSecondsAfterFinished: 300
  template:
    spec:
      {{- include "hostports.controllerPod" (list . "hostport-cleanup") | nindent 6 }}
      restartPolicy: Never
      containers:
      - name: cleanup
        {{- include "hostports.controllerContainer" . | nindent 8 }}
        args: [cleanup, --lease-namespace={{ .Release.Namespace }}, --scheduler-lease={{ $schedulerLease }}]
        terminationMessagePolicy: FallbackToLogsOnError
