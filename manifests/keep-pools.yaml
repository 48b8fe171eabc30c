# "kubectl delete -f" with this file would delete the pools' CRD, and so every pool. Helm keeps the CRD by itself.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: keep-pools.hostports.dev
  labels: {app.kubernetes.io/part-of: hostport-scheduler}
spec:
  failurePolicy: Ignore
  matchConstraints:
    matchPolicy: Equivalent
    namespaceSelector: {}
    objectSelector: {}
    resourceRules:
    - {apiGroups: [apiextensions.k8s.io], apiVersions: [v1], operations: [DELETE], resources: [customresourcedefinitions], resourceNames: [hostportpools.hostports.dev], scope: "*"}
  validations:
  - expression: "false"
    message: "the CRD stays, because every HostPortPool would go with it: if you mean that, delete it again after uninstalling"
    reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: keep-pools.hostports.dev
  labels: {app.kubernetes.io/part-of: hostport-scheduler}
spec:
  policyName: keep-pools.hostports.dev
  validationActions: [Deny]
