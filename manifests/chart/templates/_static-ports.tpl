{{/*
Pieces that the two policies on static ports share. Other schedulers and the kubelet
cannot see assigned ports, so a static port of theirs inside a pool can land on one.
*/}}

{{/*
What the policies match, and their first variables. The largest pod that an API server can store stays within the
cost limit. A kubelet's own pod is left out: it runs regardless, and refusing its mirror would hide its ports.
*/}}
{{- define "hostports.staticPorts.declared" -}}
matchConstraints:
  resourceRules: {{- include "hostports.podsAndWorkloads" . | nindent 2 }}
matchConditions:
- name: has-a-new-host-port
  expression: >-
    [{{ include "hostports.cel.pod" "object" }}.spec]
    .exists(spec, (spec.containers + spec.?initContainers.orValue([]))
    .exists(c, has(c.ports) && (spec.?hostNetwork.orValue(false) || c.ports.exists(p, has(p.hostPort))))) &&
    {{ include "hostports.cel.podIsNew" . }} &&
    !('system:nodes' in request.userInfo.?groups.orValue([]))
variables:
- name: pod
  expression: {{ include "hostports.cel.pod" "object" | quote }}
# The ports of each container that has any. There is nothing to check if our scheduler places the pod.
- name: declared
  expression: >-
    variables.pod.spec.?nodeName.orValue('') == '' &&
    {{- include "hostports.cel.namesOurScheduler" . | nindent 4 }} ? [] :
    (variables.pod.spec.containers + variables.pod.spec.?initContainers.orValue([])).map(c, has(c.ports), c.ports)
- name: count
  expression: variables.declared.map(ports, size(ports)).sum()
- name: few
  expression: variables.count + 3 * size(variables.declared) <= 50000
{{- end }}

{{/* CEL: the expression ".", with PORT standing for the host port of the container port p. */}}
{{- define "hostports.cel.withHostPort" -}}
(variables.pod.spec.?hostNetwork.orValue(false) ?
{{ replace "PORT" "p.containerPort" . }} :
{{ replace "PORT" "p.?hostPort.orValue(0)" . }})
{{- end }}

{{/* The end of both policies' messages. */}}
{{- define "hostports.staticPorts.fix" -}}
or set schedulerName to {{ .Values.schedulerName }} and no nodeName
{{- end }}
