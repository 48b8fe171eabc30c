# The first release's role, and the part of its policy that is narrower than today's.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: first-release}
rules:
- {apiGroups: [""], resources: [namespaces, nodes, pods], verbs: [list, watch]}
- {apiGroups: [""], resources: [nodes, pods/status], verbs: [patch]}
- {apiGroups: [""], resources: [events], verbs: [create, patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: first-release}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: first-release}
subjects:
- {apiGroup: rbac.authorization.k8s.io, kind: User, name: first-release}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: first-release}
spec:
  matchConstraints:
    resourceRules:
    - {apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [nodes]}
  matchConditions:
  - {name: from-an-agent, expression: request.userInfo.username == 'first-release'}
  validations:
  - expression: >-
      object.metadata.?annotations.orValue({}).transformMap(key, value, key != 'hostports.dev/listening', value) ==
      oldObject.metadata.?annotations.orValue({}).transformMap(key, value, key != 'hostports.dev/listening', value)
    message: the agent changed another annotation
    reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: first-release}
spec: {policyName: first-release, validationActions: [Deny]}
