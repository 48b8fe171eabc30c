{{- $policies := .Values.policies }}
{{- $admitsPods := or $policies.mutate $policies.validate }}
{{- $staticPorts := ne $policies.staticPorts.action "Ignore" }}
{{- $annotations := "object.metadata.annotations" }}
{{- $hasRequests := include "hostports.cel.hasKey" (list $annotations (include "hostports.key.request" .)) }}
{{- /* The API server evaluates these conditions again after the webhook's patch. The pod's first variable then names a request, which spares a long search. */}}
{{- $firstRequest := "'request.hostports.dev/' + object.spec.containers[0].env[0].name.lowerAscii().replace('_', '-').replace('hostport-', '', 1)" }}
{{- $hasRequests = printf "has(%s) && (size(%[1]s) > %s && object.spec.containers[?0].?env.hasValue() && %s in %[1]s || %[4]s)" $annotations (include "hostports.fewKeys" .) $firstRequest $hasRequests }}
{{- /* Any key that is ours, or that looks like an attempt at one. */}}
{{- $mention := `(?i:[^" ]*(host-?ports?[./]|req[a-z]*[.-]host))` }}
{{- $mentions := include "hostports.cel.hasKey" (list "meta.annotations" $mention "host") }}
{{- $mentions = printf "exists(meta, %s || %s)" $mentions (include "hostports.cel.hasKey" (list "meta.labels" $mention "host")) }}
{{- $notOurOwn := printf "!(request.namespace == %s && object.metadata.?labels[?'app.kubernetes.io/part-of'].orValue('') == 'hostport-scheduler')" (squote .Release.Namespace) }}
{{- $pods := list (list "" "v1" "CREATE" "pods") }}

{{- /* Each webhook is (list NAME FAILURE-POLICY RULES CONDITION), and each rule (list GROUP VERSION OPERATIONS RESOURCES). */}}
{{- $webhooks := list }}
{{- if $admitsPods }}
{{- /* A pod with requests cannot work unless it has been through the webhook. */}}
{{- $webhooks = append $webhooks (list "requests" "Fail" $pods $hasRequests) }}
{{- end }}

{{- if or $policies.validate $staticPorts }}
{{- /* Nobody reads the warnings that a controller gets for its pods. */}}
{{- $others := printf "!has(object.metadata.ownerReferences) && [object.metadata].%s" $mentions }}
{{- if $staticPorts }}
{{- $placedByUs := printf "object.spec.schedulerName == %s && !has(object.spec.nodeName)" (squote .Values.schedulerName) }}
{{- $others = printf "!(%s) && %s || %s" $placedByUs (include "hostports.cel.hasHostPort" "object.spec") $others }}
{{- end }}
{{- if .Values.capacity.enabled }}
{{- /* A pod may not count ports that it does not request. */}}
{{- $others = printf "%s || (object.spec.containers + object.spec.?initContainers.orValue([])).exists(c, c.?resources.?limits.orValue({}).exists(name, name.contains('.hostports.dev/')))" $others }}
{{- end }}
{{- $webhooks = append $webhooks (list "pods" "Ignore" $pods (printf "!(%s) && (%s) && %s" $hasRequests $others $notOurOwn)) }}

{{- $template := "[request.kind.kind == 'CronJob' ? object.spec.jobTemplate.spec.template : object.spec.template]" }}
{{- $concerns := printf "[object.metadata, ?object.spec.?jobTemplate.?metadata, ?pod.?metadata].%s" $mentions }}
{{- if $staticPorts }}
{{- $concerns = printf "%s || %s" $concerns (include "hostports.cel.hasHostPort" "pod.spec") }}
{{- end }}
{{- $webhooks = append $webhooks (list "workloads" "Ignore"
  (list (list "apps" "v1" "CREATE,UPDATE" "daemonsets,deployments,replicasets,statefulsets") (list "batch" "v1" "CREATE,UPDATE" "cronjobs,jobs") (list "" "v1" "CREATE,UPDATE" "replicationcontrollers"))
  (printf "!(request.kind.kind == 'ReplicaSet' && has(object.metadata.ownerReferences)) && %s.exists(pod, %s) && %s" $template $concerns $notOurOwn)) }}
{{- end }}

{{- if $admitsPods }}
{{- /* Kubernetes would publish the number in a targetPort as it stands, and that may be another pod's port. */}}
{{- $numbered := printf "%s && object.spec.?ports.orValue([]).exists(p, type(p.targetPort) != string)" (include "hostports.cel.hasKey" (list $annotations `(?i:hostports[.]dev/target-ports)("|$)`)) }}
{{- /* Kubernetes' own endpoints outlast spec.selector. */}}
{{- $selector := `(?i:hostports[.]dev/selector)("|$)` }}
{{- $converted := printf "oldObject != null && %s && (has(oldObject.spec.selector) || !(%s))"
  (include "hostports.cel.hasKey" (list $annotations $selector)) (include "hostports.cel.hasKey" (list "oldObject.metadata.annotations" $selector)) }}
{{- $webhooks = append $webhooks (list "services" "Fail" (list (list "" "v1" "CREATE,UPDATE" "services"))
  (printf "(%s || %s) && (oldObject == null || object.spec != oldObject.spec || object.metadata.?annotations != oldObject.metadata.?annotations)" $numbered $converted)) }}
{{- end }}

{{- if $policies.validate }}
{{- /* Of two pools that overlap, the older serves. So a new pool can harm no other, and a changed one can. */}}
{{- $webhooks = append $webhooks (list "new-pools" "Ignore" (list (list "hostports.dev" "v1alpha1" "CREATE" "hostportpools")) "true") }}
{{- $webhooks = append $webhooks (list "pools" "Fail" (list (list "hostports.dev" "v1alpha1" "UPDATE" "hostportpools")) "object.spec != oldObject.spec") }}
{{- end }}

{{- /* A controller that runs outside the cluster has put its URL in the Service's place. */}}
{{- $url := "" }}
{{- range (lookup "admissionregistration.k8s.io/v1" "MutatingWebhookConfiguration" "" "zz-hostport-controller").webhooks }}
{{- $url = .clientConfig.url | default $url }}
{{- end }}
# The API server calls webhooks in the order of these objects' names, and ours must see what the others add.
# No object matches two of these. The controller adds the caBundle.
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: zz-hostport-controller
  labels: {{- include "hostports.labels" . | nindent 4 }}
  # AKS would otherwise rewrite the selectors, to keep the webhooks out of kube-system.
  annotations: {admissions.enforcer/disabled: "true"}
webhooks:
{{- range $webhooks }}
- name: {{ first . }}.hostport-controller.hostports.dev
  failurePolicy: {{ index . 1 }}
  timeoutSeconds: {{ ternary 10 3 (eq (index . 1) "Fail") }}
  admissionReviewVersions: [v1]
  sideEffects: None
  reinvocationPolicy: IfNeeded
  clientConfig:
    {{- if $url }}
    url: {{ quote $url }}
    {{- else }}
    service: {namespace: {{ $.Release.Namespace | quote }}, name: hostport-controller, port: 443}
    {{- end }}
  {{- include "hostports.matchAll" $ | nindent 2 }}
  rules:
  {{- range index . 2 }}
  - {apiGroups: [{{ first . | quote }}], apiVersions: [{{ index . 1 }}], operations: [{{ index . 2 }}], resources: [{{ last . }}], scope: "*"}
  {{- end }}
  matchConditions:
  - name: concerns-host-ports
    expression: {{ last . | quote }}
{{- end }}
