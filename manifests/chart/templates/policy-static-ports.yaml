{{- /*
One policy reads HostPortPool objects, and is run once for each. Pools that are
not objects, the built-in one or those of the configuration, need another.
*/ -}}
{{- $policies := dict }}
{{- if eq .Values.poolSource "API" }}
{{- $_ := set $policies "static-ports.hostports.dev" "" }}
{{- end }}
{{- if .Values.pools }}
{{- $ports := list }}
{{- range .Values.pools }}{{ $ports = append $ports (toString .ports) }}{{ end }}
{{- $_ := set $policies "static-ports-fixed.hostports.dev" (join "," $ports) }}
{{- else if or (eq .Values.poolSource "Config") .Values.policies.staticPorts.builtInPool }}
{{- $_ := set $policies "static-ports-fixed.hostports.dev" "20000-29999" }}
{{- end }}
{{- $action := .Values.policies.staticPorts.action }}
{{- range $name, $fixed := ternary dict $policies (eq $action "Ignore") }}
---
# Other schedulers and the kubelet cannot see assigned ports, so a static port
# of theirs inside a pool can land on one.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ $name }}
  labels: {{- include "hostports.labels" $ | nindent 4 }}
spec:
  {{- if $fixed }}
  failurePolicy: Fail
  {{- else }}
  # This sees every pod, and a missing CRD must not stop them. An expression that passed
  # CEL's cost limit would then admit its pod, so "checkable" keeps each one below it.
  failurePolicy: Ignore
  paramKind: {apiVersion: hostports.dev/v1alpha1, kind: HostPortPool}
  {{- end }}
  matchConstraints:
    resourceRules: {{- include "hostports.podsAndWorkloads" $ | nindent 4 }}
  matchConditions:
  - name: has-a-host-port
    expression: >-
      {{- include "hostports.cel.hasStaticPorts" $ | nindent 6 }}
      {{- if not $fixed }} &&
      !params.?status.?conditions.orValue([]).exists(c, c.type == 'Ready' && c.status == 'False')
      {{- end }}
  variables:
  - name: pod
    expression: {{ include "hostports.cel.pod" "object" | quote }}
  - name: ranges
    expression: {{ include "hostports.cel.ranges" (empty $fixed | ternary "params.spec.ports" (toJson $fixed)) | quote }}
  # The ports of each container that has any. There is nothing to check if our scheduler places the pod.
  - name: declared
    expression: >-
      variables.pod.spec.?nodeName.orValue('') == '' &&
      {{- include "hostports.cel.namesOurScheduler" $ | nindent 6 }} ? [] :
      (variables.pod.spec.containers + variables.pod.spec.?initContainers.orValue([])).map(c, has(c.ports), c.ports)
  - name: count
    expression: variables.declared.map(ports, size(ports)).sum()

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
      (variables.pod.spec.?hostNetwork.orValue(false) ?
      {{- range $i, $port := list "p.containerPort" "p.?hostPort.orValue(0)" }}{{ if $i }} :{{ end }}
      variables.declared.map(ports, ports.transformMap(i, p, size(variables.slices[{{ $port }} / variables.width]) > 0, {{ $port }}))
      {{- end }})
  # The three limits bound the cost of "candidates", "slices" and "inside", in that order.
  - name: checkable
    expression: >-
      size(variables.declared) == 0 ||
      variables.count + 3 * size(variables.declared) <= 50000 &&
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
    message: >-
      the pod has too many ports to check that none is inside a pool:
      declare fewer, or set schedulerName to {{ $.Values.schedulerName }} and no nodeName
  - expression: size(variables.inside) == 0
    messageExpression: >-
      'host port ' + string(variables.inside[0].min()) + ' is inside {{ empty $fixed | ternary "the pool ' + params.metadata.name + '" "a pool" }}
      and may already be assigned to another pod: choose a port outside the pools, or set schedulerName to {{ $.Values.schedulerName }} and no nodeName'
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ $name }}
  labels: {{- include "hostports.labels" $ | nindent 4 }}
spec:
  policyName: {{ $name }}
  validationActions: [{{ $action }}, Audit]
  {{- if not $fixed }}
  paramRef:
    selector: {}
    parameterNotFoundAction: Allow
  {{- end }}
{{- end }}
