{{- $isOurs := "name.matches('^(tcp|udp|sctp)[.]hostports[.]dev/')" }}
{{- $hasMutatingPolicies := ge (include "hostports.kubeMinor" . | int) 36 }}
{{- if and .Values.capacity.enabled (not (and $hasMutatingPolicies .Values.policies.mutate .Values.policies.validate)) }}
{{- fail "capacity.enabled needs Kubernetes 1.36 or later, policies.mutate and policies.validate: turn those on, or leave it off" }}
{{- end }}
{{- if and $hasMutatingPolicies .Values.policies.mutate }}
# A kubelet that registers again with an empty device-plugins directory sets every extended resource
# to zero, and then kills the running pods that request one. Ours stay as they were. The policy is there
# with capacity off too, because nodes then still advertise what a waiting pod requests.
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingAdmissionPolicy
metadata:
  name: node-capacity.hostports.dev
  labels: {{- include "hostports.labels" . | nindent 4 }}
spec:
  failurePolicy: Ignore
  reinvocationPolicy: Never
  matchConstraints:
    {{- include "hostports.matchAll" . | nindent 4 }}
    resourceRules:
    - {apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [nodes/status], scope: "*"}
  matchConditions:
  - name: zeroes-one-of-our-resources
    expression: >-
      {{- range $i, $field := list "capacity" "allocatable" }}
      {{ if $i }}|| {{ end }}dyn(object).?status.?{{ $field }}.orValue({}).exists(name, amount, string(amount) == '0' && {{ $isOurs }})
      {{- end }}
  mutations:
  - patchType: JSONPatch
    jsonPatch:
      expression: >-
        {{- range $i, $field := list "capacity" "allocatable" }}
        {{ if $i }}+ {{ end }}dyn(oldObject).?status.?{{ $field }}.orValue({}).transformList(name, amount,
        {{ $isOurs }} && string(dyn(object).?status.?{{ $field }}[?name].orValue('')) == '0',
        JSONPatch{op: 'replace', path: '/status/{{ $field }}/' + jsonpatch.escapeKey(name), value: string(amount)})
        {{- end }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingAdmissionPolicyBinding
metadata:
  name: node-capacity.hostports.dev
  labels: {{- include "hostports.labels" . | nindent 4 }}
spec:
  policyName: node-capacity.hostports.dev
{{- end }}
