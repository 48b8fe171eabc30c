{{/* Pieces that the policies on static ports share. */}}

{{/*
CEL: whether a new pod or template has a host port. The largest pod that an API server can store stays within
the cost limit. A kubelet's own pod is left out: it runs regardless, and refusing its mirror would hide its ports.
*/}}
{{- define "hostports.cel.hasStaticPorts" -}}
[{{ include "hostports.cel.pod" "object" }}.spec]
.exists(spec, (spec.containers + spec.?initContainers.orValue([]))
.exists(c, has(c.ports) && (spec.?hostNetwork.orValue(false) || c.ports.exists(p, has(p.hostPort))))) &&
{{ include "hostports.cel.podIsNew" . }} &&
!('system:nodes' in request.userInfo.?groups.orValue([]))
{{- end }}
