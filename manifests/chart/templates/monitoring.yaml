{{- $labels := merge (include "hostports.labels" . | fromYaml) (.Values.monitoring.labels | default dict) | toYaml }}
{{- with .Values.monitoring.readers }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: hostport-metrics-reader
  labels: {{- include "hostports.labels" $ | nindent 4 }}
rules:
- {nonResourceURLs: [/metrics], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: hostport-metrics-reader
  labels: {{- include "hostports.labels" $ | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: hostport-metrics-reader}
subjects:
{{- range . }}
- {kind: ServiceAccount, namespace: {{ quote .namespace }}, name: {{ quote .name }}}
{{- end }}
{{- end }}
{{- if .Values.scheduler.enabled }}
---
apiVersion: v1
kind: Service
metadata:
  name: hostport-scheduler
  namespace: {{ .Release.Namespace | quote }}
  labels:
    app.kubernetes.io/name: hostport-scheduler
    {{- include "hostports.labels" . | nindent 4 }}
spec:
  clusterIP: None
  selector: {app.kubernetes.io/name: hostport-scheduler}
  ports:
  - {name: https, port: 10259, targetPort: https}
{{- if .Values.monitoring.serviceMonitor }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: hostport-scheduler
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- $labels | nindent 4 }}
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: hostport-scheduler}
  endpoints:
  - port: https
    scheme: https
    bearerTokenFile: /var/run/secrets/kubernetes.io/serviceaccount/token
    # The scheduler signs its own certificate at each start.
    tlsConfig: {insecureSkipVerify: true}
{{- end }}
{{- end }}
{{- /* An agent that only cleans up serves no metrics, and would look lost. */}}
{{- if and .Values.monitoring.serviceMonitor (or .Values.agent.enabled .Values.agent.reportListeners) (not .Values.agent.cleanup) }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: hostport-agent
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- $labels | nindent 4 }}
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: hostport-agent}
  podMetricsEndpoints:
  - port: metrics
    relabelings:
    - {action: replace, sourceLabels: [__meta_kubernetes_pod_node_name], targetLabel: node}
{{- end }}
{{- if .Values.monitoring.serviceMonitor }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: hostport-controller
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- $labels | nindent 4 }}
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: hostport-controller}
  podMetricsEndpoints:
  - port: metrics
{{- end }}
{{- if .Values.monitoring.rules }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: hostport-scheduler
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- $labels | nindent 4 }}
spec:
  groups: {{- (.Files.Get "files/alerts.yaml" | fromYaml).groups | toYaml | nindent 2 }}
{{- end }}
{{- if .Values.monitoring.dashboard }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: hostport-scheduler-dashboard
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- merge (fromYaml $labels) (dict "grafana_dashboard" "1") | toYaml | nindent 4 }}
data:
  hostports.json: |
    {{- .Files.Get "files/dashboard.json" | nindent 4 }}
{{- end }}
