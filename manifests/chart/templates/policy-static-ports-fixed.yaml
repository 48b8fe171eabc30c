{{- $ports := list }}
{{- range .Values.pools }}{{ $ports = append $ports (toString .ports) }}{{ end }}
{{- if and (empty $ports) (or (eq .Values.poolSource "Config") .Values.policies.staticPorts.builtInPool) }}
{{- $ports = list "20000-29999" }}
{{- end }}
{{- $action := .Values.policies.staticPorts.action }}
{{- if and $ports (ne $action "Ignore") }}
{{- $fix := include "hostports.staticPorts.fix" . }}
# Keeps static ports out of the pools that are not objects: the built-in one, or those in the values.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: static-ports-fixed.hostports.dev
  labels: {{- include "hostports.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  {{- include "hostports.staticPorts.declared" . | nindent 2 }}
  - name: ranges
    expression: {{ include "hostports.cel.ranges" (join "," $ports | toJson) | quote }}

  # Comparing every port with every range costs too much if there are many of both. The port
  # numbers are then cut into slices of 16, and a port is compared only with the ranges that
  # reach into its slice. Each step cuts the slices of the step before into eight; the sum of
  # eight lists only supplies the indexes, because Kubernetes 1.34 has no lists.range.
  - name: slices65536
    expression: "[variables.ranges]"
  {{- range $width := list 8192 1024 128 16 }}
  {{- $wider := printf "variables.slices%d" (mul $width 8) }}
  - name: slices{{ $width }}
    expression: >-
      ({{ repeat 7 (printf "%s + " $wider) }}{{ $wider }})
      .transformList(i, unused, {{ $wider }}[i / 8].filter(r, r[0] / {{ $width }} <= i && i <= r[1] / {{ $width }}))
  {{- end }}
  - name: width
    expression: "variables.count * (size(variables.ranges) + 5) <= 10000 ? 65536 : 16"
  - name: slices
    expression: "variables.width == 16 ? variables.slices16 : variables.slices65536"
  # For each container, the host ports whose slice has a range.
  - name: candidates
    expression: >-
      {{- include "hostports.cel.withHostPort" "variables.declared.map(ports, ports.transformMap(i, p, size(variables.slices[PORT / variables.width]) > 0, PORT))" | nindent 6 }}
  # The three limits bound the cost of "candidates", "slices" and "inside", in that order.
  - name: checkable
    expression: >-
      size(variables.declared) == 0 ||
      variables.few &&
      (variables.width > 16 || variables.ranges.map(r, r[1] / 128 - r[0] / 128 + 1).sum() <= 4100 &&
      variables.candidates.map(ports, size(ports)).sum() * (variables.slices.map(ranges, size(ranges)).max() + 5) <= 60000)
  # For each container that has any, its host ports inside the pool.
  - name: inside
    expression: >-
      !variables.checkable || size(variables.declared) == 0 ? [] :
      variables.candidates.map(ports, size(ports) > 0,
        ports.transformList(i, port, variables.slices[port / variables.width].exists(r, r[0] <= port && port <= r[1]), int(port)))
      .filter(ports, size(ports) > 0)
  validations:
  - expression: variables.checkable
    message: "the pod has too many ports to check that none is inside a pool: declare fewer, {{ $fix }}"
  - expression: size(variables.inside) == 0
    messageExpression: >-
      'host port ' + string(variables.inside[0].min()) + ' is inside a pool
      and may already be assigned to another pod: choose a port outside the pools, {{ $fix }}'
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: static-ports-fixed.hostports.dev
  labels: {{- include "hostports.labels" . | nindent 4 }}
spec:
  policyName: static-ports-fixed.hostports.dev
  validationActions: [{{ $action }}, Audit]
{{- end }}
