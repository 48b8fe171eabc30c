{{- /*
Templates, because Helm never upgrades what is under crds/. Uninstalling keeps the
pools' CRD, since deleting it would delete every pool. The scheduler rebuilds the summary.
*/ -}}
{{- range list "hostportpools" "hostportpoolsummaries" }}
{{- $crd := $.Files.Get (printf "files/hostports.dev_%s.yaml" .) | fromYaml }}
{{- $_ := set $crd.metadata "labels" (include "hostports.labels" $ | fromYaml) }}
{{- if eq . "hostportpools" }}
{{- $_ := set $crd.metadata.annotations "helm.sh/resource-policy" "keep" }}
{{- end }}
---
{{ toYaml $crd }}
{{- end }}
