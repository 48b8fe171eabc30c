apiVersion: v1
kind: ServiceAccount
metadata: {{- include "hostports.metadata" (list . "hostport-controller") | nindent 2 }}
---
# The policy controller.hostports.dev narrows the writes to slices, nodes, pods, Secrets and webhooks.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: hostport-controller
  labels: {{- include "hostports.labels" . | nindent 4 }}
rules:
- {apiGroups: [""], resources: [namespaces, nodes, pods, services], verbs: [get, list, watch]}
- {apiGroups: [""], resources: [events], verbs: [create, patch]}
- {apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [list, watch, create, update, delete]}
- {apiGroups: [hostports.dev], resources: [hostportpools], verbs: [get, list, watch, create]}
- {apiGroups: [hostports.dev], resources: [hostportpools/status], verbs: [patch, update]}
- {apiGroups: [hostports.dev], resources: [hostportpoolsummaries], verbs: [get, list, watch, create, update]}
- {apiGroups: [admissionregistration.k8s.io], resources: [mutatingwebhookconfigurations], resourceNames: [zz-hostport-controller], verbs: [list, watch, patch]}
{{- if include "hostports.claims" . }}
- {apiGroups: [hostports.dev], resources: [hostportclaims], verbs: [list, watch, create, update, delete]}
- {apiGroups: [apps], resources: [statefulsets], verbs: [get]}
- {apiGroups: [""], resources: [resourcequotas], verbs: [list]}
{{- end }}
# These outlast capacity.enabled and agent.enabled, because resources then have to be withdrawn, and gates closed.
- {apiGroups: [""], resources: [nodes, nodes/status, pods/status], verbs: [patch]}
---
{{ include "hostports.clusterRoleBinding" (list . "hostport-controller") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {{- include "hostports.metadata" (list . "hostport-controller") | nindent 2 }}
rules:
# RBAC cannot limit create to one name.
- {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
- {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [hostport-controller], verbs: [get, update]}
- {apiGroups: [""], resources: [secrets], verbs: [create]}
- {apiGroups: [""], resources: [secrets], resourceNames: [hostport-controller-tls], verbs: [list, watch, update]}
- {apiGroups: [""], resources: [configmaps], resourceNames: [hostport-controller], verbs: [get, list, watch, patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {{- include "hostports.metadata" (list . "hostport-controller") | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: hostport-controller}
subjects:
- {kind: ServiceAccount, name: hostport-controller, namespace: {{ .Release.Namespace | quote }}}
---
# The webhook hands a pod to our scheduler only while that leads.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: hostport-scheduler-lease-reader
  namespace: kube-system
  labels: {{- include "hostports.labels" . | nindent 4 }}
rules:
- {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [{{ .Values.scheduler.lease | quote }}], verbs: [list, watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: hostport-scheduler-lease-reader
  namespace: kube-system
  labels: {{- include "hostports.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: hostport-scheduler-lease-reader}
subjects:
- {kind: ServiceAccount, name: hostport-controller, namespace: {{ .Release.Namespace | quote }}}
{{- if include "hostports.claims" . }}
{{- /* Whoever may see a namespace may see its claims, and whoever may edit it may give them up. */}}
{{- range $role, $verbs := dict "view" (list "get" "list" "watch") "edit" (list "delete" "deletecollection") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: hostport-claims-{{ $role }}
  labels:
    {{- include "hostports.labels" $ | nindent 4 }}
    rbac.authorization.k8s.io/aggregate-to-{{ $role }}: "true"
rules:
- {apiGroups: [hostports.dev], resources: [hostportclaims], verbs: {{ toJson $verbs }}}
{{- end }}
{{- end }}
