{{- $controller := .Values.controller }}
{{- if eq (toString $controller.enabled) "false" }}
{{- fail "controller.enabled is false, and the controller now admits every pod with requests: remove the value" }}
{{- end }}
{{- /* Private GKE clusters let the API server reach pods only on 443 and 10250. On the host network, 10250 is the kubelet's. */}}
{{- $port := $controller.webhookPort | default (ternary 9783 10250 $controller.hostNetwork) | int }}
# The controller notes here that it has created the default pool, so that a pool which you delete stays deleted.
apiVersion: v1
kind: ConfigMap
metadata: {{- include "hostports.metadata" (list . "hostport-controller") | nindent 2 }}
{{- /* An upgrade that replaces the object must not lose the note. The copy has a key of its own, because a rollback deletes what the chart has added. */}}
{{- $stored := lookup "v1" "ConfigMap" .Release.Namespace "hostport-controller" }}
{{- with dig "metadata" "annotations" "hostports.dev/default-pool" (dig "data" "default-pool" "" $stored) $stored }}
data: {default-pool: {{ quote . }}}
{{- end }}
---
apiVersion: v1
kind: Service
metadata: {{- include "hostports.metadata" (list . "hostport-controller") | nindent 2 }}
spec:
  selector: {app.kubernetes.io/name: hostport-controller}
  ports:
  - {name: webhook, port: 443, targetPort: webhook}
---
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "hostports.metadata" (list . "hostport-controller") | nindent 2 }}
    app.kubernetes.io/name: hostport-controller
  {{- if not .Values.policies.fencing }}
  # So that "kubectl hostports status" does not miss the policy.
  annotations: {hostports.dev/fencing: "off"}
  {{- end }}
spec:
  replicas: {{ $controller.replicas }}
  selector:
    matchLabels: {app.kubernetes.io/name: hostport-controller}
  {{- if $controller.hostNetwork }}
  # A new replica may have to wait for an old one's ports.
  strategy:
    rollingUpdate: {maxUnavailable: 1}
  {{- end }}
  template:
    metadata:
      labels:
        app.kubernetes.io/name: hostport-controller
        {{- include "hostports.labels" . | nindent 8 }}
    spec:
      {{- include "hostports.controllerPod" (list . "hostport-controller") | nindent 6 }}
      hostNetwork: {{ $controller.hostNetwork }}
      containers:
      - name: controller
        {{- include "hostports.controllerContainer" . | nindent 8 }}
        args:
        - --listen-address=:9782
        - --webhook-address=:{{ $port }}
        - --lease-namespace={{ .Release.Namespace }}
        - --scheduler-name={{ .Values.schedulerName }}
        - --scheduler-lease={{ .Values.scheduler.lease }}
        - {{ print "--scheduler-args=" (include "hostports.args" . | fromYaml | toJson) | quote }}
        - {{ print "--default-pool=" .Values.defaultPool | quote }}
        - --mutate={{ .Values.policies.mutate }}
        - --validate={{ .Values.policies.validate }}
        - --static-ports={{ .Values.policies.staticPorts.action }}
        - --probes={{ .Values.probes.enabled }}
        - {{ print "--helper-image=" (include "hostports.image" (list . .Values.agent.image) | trimAll `"`) | quote }}
        - --helper-pull-policy={{ .Values.agent.image.pullPolicy }}
        - --claims={{ include "hostports.claims" . | default "false" }}
        - --claim-ttl={{ .Values.claims.ttl }}
        - --claim-node-wait={{ .Values.claims.nodeWait }}
        - --claim-max-away-ports={{ .Values.claims.maxAwayPorts | int }}
        - --capacity={{ .Values.capacity.enabled }}
        - --v={{ $controller.logLevel }}
        ports:
        - {name: metrics, containerPort: 9782}
        - {name: webhook, containerPort: {{ $port }}}
        livenessProbe:
          httpGet: {path: /healthz, port: metrics}
          timeoutSeconds: 15
        readinessProbe:
          httpGet: {path: /readyz, port: metrics}
          periodSeconds: 2
          timeoutSeconds: 15
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
          - weight: 100
            podAffinityTerm:
              topologyKey: kubernetes.io/hostname
              labelSelector:
                matchLabels: {app.kubernetes.io/name: hostport-controller}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {{- include "hostports.metadata" (list . "hostport-controller") | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/name: hostport-controller}
