{{- $action := .Values.policies.staticPorts.action }}
{{- if and (eq .Values.poolSource "API") (ne $action "Ignore") }}
{{- $fix := include "hostports.staticPorts.fix" . }}
{{- $inside := "variables.pages[PORT / 256].charAt(PORT % 256) == '#'" }}
# Keeps static ports out of the HostPortPool objects. It reads the scheduler's summary
# of them, because a policy that read the pools would run once for each, on every pod.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: static-ports.hostports.dev
  labels: {{- include "hostports.labels" . | nindent 4 }}
spec:
  # This sees every pod, and a missing CRD must not stop them. A validation that passed
  # CEL's cost limit would then admit its pod, so "few" keeps each one below it.
  failurePolicy: Ignore
  paramKind: {apiVersion: hostports.dev/v1alpha1, kind: HostPortPoolSummary}
  {{- include "hostports.staticPorts.declared" . | nindent 2 }}
  # The bitmap with one character for each port, which is "#" inside a pool.
  - name: pages
    expression: >-
      params.bitmap.replace('-', '{{ repeat 64 "0" }}')
      .replace('+', '{{ repeat 64 "f" }}')
      {{- range $digit := until 16 }}
      .replace('{{ printf "%x" $digit }}', '{{ printf "%04b" $digit | replace "0" "." | replace "1" "#" }}')
      {{- end }}
      .split(',')
  # The containers that have a host port inside a pool.
  - name: offenders
    expression: >-
      !variables.few || !has(params.pools) ? [] :
      {{- include "hostports.cel.withHostPort" (printf "variables.declared.filter(ports, ports.exists(p, %s))" $inside) | nindent 6 }}
  # Only the message reads this, so here the cost limit loses no more than the number.
  - name: port
    expression: >-
      {{- include "hostports.cel.withHostPort" (printf "variables.offenders[0].transformMap(i, p, %s, PORT)" $inside) | nindent 6 }}
      .transformList(i, port, int(port)).min()
  validations:
  - expression: variables.few || !has(params.pools)
    message: "the pod has too many ports to check that none is inside a pool: declare fewer, {{ $fix }}"
  - expression: size(variables.offenders) == 0
    message: "a host port is inside a pool and may already be assigned to another pod: choose a port outside the pools, {{ $fix }}"
    messageExpression: >-
      size(variables.offenders) == 0 ? '' :
      'host port ' + string(variables.port) + ' is inside the pool ' +
      string(params.pools).split(' ').map(entry, entry.split('='))
      .filter(pool, {{ include "hostports.cel.ranges" "pool[1]" }}
      .exists(r, r[0] <= variables.port && variables.port <= r[1]))[0][0] +
      ' and may already be assigned to another pod: choose a port outside the pools, {{ $fix }}'
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: static-ports.hostports.dev
  labels: {{- include "hostports.labels" . | nindent 4 }}
spec:
  policyName: static-ports.hostports.dev
  validationActions: [{{ $action }}, Audit]
  # Given a name, the API server would ask itself for a missing summary on every request.
  paramRef:
    selector: {}
    parameterNotFoundAction: Allow
{{- end }}
