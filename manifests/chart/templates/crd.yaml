{{- /*
Templates, because Helm never upgrades what is under crds/. Uninstalling keeps the pools' CRD, since deleting it would
delete every pool. Claims of bound pods are written again. Without the claims' CRD, the scheduler refuses the option keep.
*/ -}}
{{- $summaries := and (eq .Values.policies.staticPorts.action "Deny") "hostportpoolsummaries" }}
{{- range list "hostportpools" "hostportleaders" $summaries (and (include "hostports.claims" .) "hostportclaims") | compact }}
{{- $crd := $.Files.Get (printf "files/hostports.dev_%s.yaml" .) | fromYaml }}
{{- $_ := set $crd.metadata "labels" (include "hostports.labels" $ | fromYaml) }}
{{- if eq . "hostportpools" }}
{{- $_ := set $crd.metadata.annotations "helm.sh/resource-policy" "keep" }}
{{- end }}
---
{{ toYaml $crd }}
{{- end }}
