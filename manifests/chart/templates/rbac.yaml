{{- if .Values.scheduler.enabled }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: hostport-scheduler
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "hostports.labels" . | nindent 4 }}
---
{{- end }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: hostport-scheduler
  labels: {{- include "hostports.labels" . | nindent 4 }}
rules:
- {apiGroups: [hostports.dev], resources: [hostportpools], verbs: [list, watch]}
# To write a claim that the controller has missed.
- {apiGroups: [hostports.dev], resources: [hostportclaims], verbs: [get, list, watch, create, update]}
# To tell the fencing policy who leads.
- {apiGroups: [hostports.dev], resources: [hostportleaders], verbs: [get, create, update]}
# To withdraw a dead pod's endpoint before its port is given again.
- {apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [list, watch, delete]}
{{- if .Values.scheduler.enabled }}
# The rest is what kube-scheduler needs. Its own role is not used, because that
# would also grant the default scheduler's lease.
- {apiGroups: [""], resources: [pods], verbs: [get, list, watch, delete]}
- {apiGroups: [""], resources: [pods/binding], verbs: [create]}
- {apiGroups: [""], resources: [pods/status], verbs: [patch, update]}
- {apiGroups: ["", events.k8s.io], resources: [events], verbs: [create, patch, update]}
- {apiGroups: [""], resources: [namespaces, nodes, replicationcontrollers, services], verbs: [get, list, watch]}
- {apiGroups: [apps], resources: [replicasets, statefulsets], verbs: [get, list, watch]}
- {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [get, list, watch]}
# Volumes.
- {apiGroups: [""], resources: [persistentvolumeclaims, persistentvolumes], verbs: [get, list, watch, patch, update]}
- {apiGroups: [storage.k8s.io], resources: [csidrivers, csinodes, csistoragecapacities, storageclasses, volumeattachments], verbs: [get, list, watch]}
# Devices.
- {apiGroups: [resource.k8s.io], resources: [deviceclasses, devicetaintrules, resourceslices], verbs: [get, list, watch]}
- {apiGroups: [resource.k8s.io], resources: [resourceclaims], verbs: [get, list, watch, create, patch, update, delete]}
- {apiGroups: [resource.k8s.io], resources: [resourceclaims/binding, resourceclaims/status], verbs: [patch, update]}
- {apiGroups: [""], resources: [pods/finalizers], verbs: [update]}
# Gangs, where the features GenericWorkload and CompositePodGroup are on.
- {apiGroups: [scheduling.k8s.io], resources: [compositepodgroups, podgroups], verbs: [get, list, watch]}
- {apiGroups: [scheduling.k8s.io], resources: [compositepodgroups/status, podgroups/status], verbs: [patch, update]}
# Checking who asks for metrics.
- {apiGroups: [authentication.k8s.io], resources: [tokenreviews], verbs: [create]}
- {apiGroups: [authorization.k8s.io], resources: [subjectaccessreviews], verbs: [create]}
{{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: hostport-scheduler
  labels: {{- include "hostports.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: hostport-scheduler}
subjects:
{{- if .Values.scheduler.enabled }}
- {kind: ServiceAccount, name: hostport-scheduler, namespace: {{ .Release.Namespace | quote }}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: hostport-scheduler
  namespace: kube-system
  labels: {{- include "hostports.labels" . | nindent 4 }}
rules:
# RBAC cannot limit create to one name.
- {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
- {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [{{ .Values.scheduler.lease | quote }}], verbs: [get, update]}
- {apiGroups: [""], resources: [configmaps], resourceNames: [extension-apiserver-authentication], verbs: [get, list, watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: hostport-scheduler
  namespace: kube-system
  labels: {{- include "hostports.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: hostport-scheduler}
subjects:
- {kind: ServiceAccount, name: hostport-scheduler, namespace: {{ .Release.Namespace | quote }}}
{{- else }}
- {apiGroup: rbac.authorization.k8s.io, kind: User, name: {{ .Values.scheduler.externalUser | quote }}}
{{- end }}
---
# Bind this to the people who should see the pools.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: hostport-pool-viewer
  labels:
    {{- include "hostports.labels" . | nindent 4 }}
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
- {apiGroups: [hostports.dev], resources: [hostportpools], verbs: [get, list, watch]}
