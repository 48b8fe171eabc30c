{{- if or .Values.agent.enabled .Values.agent.reportListeners }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: hostport-agent
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "hostports.labels" . | nindent 4 }}
---
# RBAC cannot say "its own node", so the policy agent.hostports.dev narrows the writes.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: hostport-agent
  labels: {{- include "hostports.labels" . | nindent 4 }}
rules:
- {apiGroups: [""], resources: [nodes, pods, services], verbs: [list, watch]}
# An agent that does not forward needs pods/status to close the gates that an earlier one opened.
- {apiGroups: [""], resources: [nodes, pods/status], verbs: [patch]}
{{- if .Values.agent.enabled }}
- {apiGroups: [""], resources: [namespaces], verbs: [list, watch]}
- {apiGroups: [""], resources: [events], verbs: [create, patch]}
{{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: hostport-agent
  labels: {{- include "hostports.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: hostport-agent}
subjects:
- {kind: ServiceAccount, name: hostport-agent, namespace: {{ .Release.Namespace | quote }}}
{{- end }}
