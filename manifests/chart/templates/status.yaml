{{- /* "helm test" runs "kubectl hostports status". The role is no hook, so Helm always removes it, and people can be bound to it too. */ -}}
apiVersion: v1
kind: ServiceAccount
metadata: {{- include "hostports.metadata" (list . "hostport-status") | nindent 2 }}
---
# All that "kubectl hostports status --read-only" reads.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: hostport-status
  labels: {{- include "hostports.labels" . | nindent 4 }}
rules:
- {apiGroups: [""], resources: [nodes, pods, resourcequotas], verbs: [list]}
- {apiGroups: [""], resources: [configmaps], resourceNames: [hostport-scheduler], verbs: [get]}
- {apiGroups: [apps], resources: [daemonsets, deployments], verbs: [get, list]}
- {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: {{ list "hostport-controller" .Values.scheduler.lease | toJson }}, verbs: [get, list]}
- {apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [list]}
- {apiGroups: [hostports.dev], resources: [hostportclaims, hostportleaders, hostportpools], verbs: [get, list]}
- {apiGroups: [admissionregistration.k8s.io], resources: [mutatingwebhookconfigurations], resourceNames: [zz-hostport-controller], verbs: [get]}
- apiGroups: [admissionregistration.k8s.io]
  resources: [mutatingadmissionpolicies, mutatingadmissionpolicybindings, validatingadmissionpolicies, validatingadmissionpolicybindings]
  verbs: [list]
---
{{ include "hostports.clusterRoleBinding" (list . "hostport-status") }}
---
# The pod stays, so that its report can be read. The next test or the clean-up Job deletes it.
apiVersion: v1
kind: Pod
metadata:
  name: hostport-status
  namespace: {{ .Release.Namespace | quote }}
  annotations:
    helm.sh/hook: test
    helm.sh/hook-delete-policy: before-hook-creation
    helm.sh/hook-output-log-policy: hook-failed
spec:
  {{- include "hostports.controllerPod" (list . "hostport-status") | nindent 2 }}
  restartPolicy: Never
  containers:
  - name: status
    {{- include "hostports.controllerContainer" . | replace "[/controller]" "[/kubectl-hostports]" | nindent 4 }}
    {{- /* A tenant's waiting pod must not fail the test, after which some tools roll the release back. */}}
    args: [status, --read-only, --warn-only=pods]
    terminationMessagePolicy: FallbackToLogsOnError
{{- if or .Values.policies.mutate .Values.policies.validate }}
---
# The role may not send a dry run. Helm can create this Service only if the API server reaches the webhook.
apiVersion: v1
kind: Service
metadata:
  name: hostport-status
  namespace: {{ .Release.Namespace | quote }}
  annotations:
    helm.sh/hook: test
    helm.sh/hook-weight: "1"
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded,hook-failed
    hostports.dev/target-ports: 1=trial
spec:
  clusterIP: None
  ports: [{port: 1, targetPort: 1}]
{{- end }}
