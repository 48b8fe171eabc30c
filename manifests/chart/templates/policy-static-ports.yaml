{{- if eq .Values.policies.staticPorts.action "Deny" }}
{{- $fix := printf "or set schedulerName to %s and no nodeName" .Values.schedulerName }}
# The webhook refuses a static port inside a pool, and names both. This policy holds while the controller is down. It
# reads the controller's summary of the pools, because a policy that read the pools would run once for each, on every pod.
{{ include "hostports.policy" (list . "static-ports.hostports.dev") }}
spec:
  # This sees every pod, and a missing CRD must not stop them. A validation that passed
  # CEL's cost limit would then admit its pod, so "few" keeps each one below it.
  failurePolicy: Ignore
  paramKind: {apiVersion: hostports.dev/v1alpha1, kind: HostPortPoolSummary}
  matchConstraints:
    {{- include "hostports.matchAll" . | nindent 4 }}
    resourceRules:
    - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods], scope: "*"}
  # A kubelet's own pod runs regardless, and refusing its mirror would hide its ports.
  matchConditions:
  - name: bypasses-the-scheduler-with-a-host-port
    expression: >-
      has(params.pools) && (object.spec.schedulerName != {{ squote .Values.schedulerName }} || has(object.spec.nodeName)) &&
      {{ include "hostports.cel.hasHostPort" "object.spec" }} &&
      !('system:nodes' in request.userInfo.?groups.orValue([]))
  variables:
  - name: declared
    expression: (object.spec.containers + object.spec.?initContainers.orValue([])).map(c, has(c.ports), c.ports)
  - name: few
    expression: variables.declared.map(ports, size(ports) + 3).sum() <= 50000
  # The bitmap with one character for each port, which is "#" inside a pool.
  - name: pages
    expression: >-
      params.bitmap.replace('-', '{{ repeat 64 "0" }}')
      .replace('+', '{{ repeat 64 "f" }}')
      {{- range $digit := until 16 }}
      .replace('{{ printf "%x" $digit }}', '{{ printf "%04b" $digit | replace "0" "." | replace "1" "#" }}')
      {{- end }}
      .split(',')
  validations:
  - expression: variables.few
    message: "the pod has too many ports to check that none is inside a pool: declare fewer, {{ $fix }}"
  - expression: >-
      !variables.few || !variables.declared.exists(ports, ports.exists(p,
      has(p.hostPort) && variables.pages[p.hostPort / 256].charAt(p.hostPort % 256) == '#'))
    message: "a host port is inside a pool and may already be assigned to another pod: choose a port outside the pools, {{ $fix }}"
---
{{ include "hostports.denyBinding" (list . "static-ports.hostports.dev") }}
  # Given a name, the API server would ask itself for a missing summary on every request.
  paramRef:
    selector: {}
    parameterNotFoundAction: Allow
{{- end }}
