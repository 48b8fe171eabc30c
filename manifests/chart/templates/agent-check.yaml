{{- /* This outlasts agent.enabled, since deleting the DaemonSet is one way to lose the agents. */}}
{{- if or .Values.agent.enabled .Values.policies.validate }}
# Lets the scheduler ask whether a node's agent runs, and withdraw the node's
# label if it does not. The policy below keeps it from any other change.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: hostport-agent-check
  labels: {{- include "hostports.labels" . | nindent 4 }}
rules:
- {apiGroups: [""], resources: [nodes], verbs: [patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: hostport-agent-check
  labels: {{- include "hostports.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: hostport-agent-check}
subjects:
- {apiGroup: rbac.authorization.k8s.io, kind: User, name: {{ include "hostports.schedulerUser" . | quote }}}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: agent-check.hostports.dev
  labels: {{- include "hostports.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
    - {apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [nodes]}
  matchConditions:
  # A user who may update nodes has that right from elsewhere, and keeps it.
  - name: from-the-scheduler
    expression: >-
      request.userInfo.username == {{ include "hostports.schedulerUser" . | toJson }} &&
      !authorizer.group('').resource('nodes').name(request.name).check('update').allowed()
  validations:
  - expression: >-
      {{ include "hostports.cel.sameExcept" (list ".?spec") }} &&
      {{ include "hostports.cel.sameExcept" (list ".?metadata" "labels" "annotations" "managedFields") }} &&
      {{ include "hostports.cel.sameExcept" (list ".metadata.?labels" "hostports.dev/forwarding") }} &&
      {{ include "hostports.cel.sameExcept" (list ".metadata.?annotations" "hostports.dev/agent") }} &&
      object.metadata.?labels[?'hostports.dev/forwarding'] in [optional.none(), oldObject.metadata.?labels[?'hostports.dev/forwarding']]
    message: the scheduler may only remove the label hostports.dev/forwarding and change the annotation hostports.dev/agent
    reason: Forbidden
---
{{ include "hostports.denyBinding" (list . "agent-check.hostports.dev") }}
{{- end }}
