{{- if .Values.policies.fencing }}
# Leader election does not stop a former leader's binds that are in flight. The
# scheduler names itself in the fieldManager of each Binding with host ports,
# and this policy compares that name with the Lease.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: fencing.hostports.dev
  labels: {{- include "hostports.labels" . | nindent 4 }}
spec:
  # The API server fetches the Lease before it looks at matchConditions, so
  # failing for want of it would stop every scheduler's binds.
  failurePolicy: Ignore
  paramKind: {apiVersion: coordination.k8s.io/v1, kind: Lease}
  matchConstraints:
    resourceRules:
    - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods/binding]}
  # Once the last policy that reads Leases is deleted, an API server stops
  # updating its copy of them until it restarts. After a reinstall that copy
  # would refuse every later leader. A Lease that is really a minute old has no
  # holder to protect. CEL has no clock, but the server has just stamped the
  # Binding's managed fields.
  matchConditions:
  - name: from-another-leader-and-lease-is-current
    expression: >-
      [dyn(request).?options.?fieldManager.orValue('')].all(sender, sender.startsWith('hostports-leader:') &&
      sender != 'hostports-leader:' + params.spec.?holderIdentity.orValue('')) &&
      object.metadata.?managedFields.orValue([]).all(stamp,
        timestamp(stamp.time) - timestamp(dyn(params).spec.?renewTime.orValue(stamp.time)) < duration('1m'))
  validations:
  - expression: "false"
    message: the scheduler that sent this binding no longer holds the lease
    reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: fencing.hostports.dev
  labels: {{- include "hostports.labels" . | nindent 4 }}
spec:
  policyName: fencing.hostports.dev
  validationActions: [Deny]
  paramRef:
    namespace: kube-system
    name: {{ .Values.scheduler.lease | quote }}
    parameterNotFoundAction: Allow
{{- end }}
