{{- if .Values.policies.fencing }}
# Leader election does not stop a former leader's binds that are in flight. The scheduler names itself in the
# fieldManager of each Binding with host ports, and this policy compares that name with the HostPortLeader.
{{ include "hostports.policy" (list . "fencing.hostports.dev") }}
spec:
  # The API server fetches the parameter before it looks at matchConditions, so
  # failing for want of it would stop every scheduler's binds.
  failurePolicy: Ignore
  paramKind: {apiVersion: hostports.dev/v1alpha1, kind: HostPortLeader}
  matchConstraints:
    {{- include "hostports.matchAll" . | nindent 4 }}
    resourceRules:
    - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods/binding], scope: "*"}
  matchConditions:
  - name: from-another-leader
    expression: >-
      dyn(request).?options.?fieldManager.orValue('').startsWith('hostports-leader:') &&
      dyn(request).options.fieldManager != 'hostports-leader:' + params.holder && params.metadata.name == {{ squote .Values.scheduler.lease }}
  validations:
  - expression: "false"
    message: the scheduler that sent this binding no longer holds the lease
    reason: Forbidden
---
{{ include "hostports.denyBinding" (list . "fencing.hostports.dev") }}
  # Given a name, the API server would ask itself for a missing object on every request.
  paramRef:
    namespace: kube-system
    selector: {}
    parameterNotFoundAction: Allow
{{- end }}
