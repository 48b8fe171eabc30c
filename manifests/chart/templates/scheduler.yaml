{{- if and .Values.pools (eq .Values.poolSource "API") }}
{{- fail "pools is set and poolSource is API: set poolSource to Config, or create HostPortPool objects instead" }}
{{- end }}
{{- if and .Values.scheduler.enabled (or (eq .Values.schedulerName "default-scheduler") (eq .Values.scheduler.lease "kube-scheduler")) }}
{{- fail "schedulerName or scheduler.lease is the default scheduler's, and the two would compete: see \"Replacing the default scheduler\" in docs/install.md" }}
{{- end }}
{{- if .Values.scheduler.enabled }}
{{- $scheduler := .Values.scheduler }}
apiVersion: v1
kind: ConfigMap
metadata: {{- include "hostports.metadata" (list . "hostport-scheduler") | nindent 2 }}
data:
  config.yaml: |
    {{- include "hostports.config" . | nindent 4 }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: hostport-scheduler
  namespace: {{ .Release.Namespace | quote }}
  labels:
    app.kubernetes.io/name: hostport-scheduler
    {{- include "hostports.labels" . | nindent 4 }}
spec:
  replicas: {{ $scheduler.replicas }}
  selector:
    matchLabels: {app.kubernetes.io/name: hostport-scheduler}
  template:
    metadata:
      labels:
        {{- merge (dict "app.kubernetes.io/name" "hostport-scheduler") (include "hostports.labels" . | fromYaml) $scheduler.podLabels | toYaml | nindent 8 }}
      annotations:
        {{- merge (dict "checksum/config" (include "hostports.config" . | sha256sum)) $scheduler.podAnnotations | toYaml | nindent 8 }}
    spec:
      serviceAccountName: hostport-scheduler
      priorityClassName: {{ $scheduler.priorityClassName | quote }}
      {{- with .Values.imagePullSecrets }}
      imagePullSecrets: {{- toYaml . | nindent 6 }}
      {{- end }}
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
      - name: scheduler
        image: {{ include "hostports.image" (list . $scheduler.image) }}
        imagePullPolicy: {{ $scheduler.image.pullPolicy }}
        args:
        - --config=/etc/hostport-scheduler/config.yaml
        {{- /* Left to itself, the scheduler follows the API server's version. */}}
        {{- if and .Values.kubernetesVersion (lt (include "hostports.kubeMinor" . | int) 37) }}
        - --emulated-version=1.{{ include "hostports.kubeMinor" . }}
        {{- end }}
        - --v={{ $scheduler.logLevel }}
        {{- range $scheduler.extraArgs }}
        - {{ quote . }}
        {{- end }}
        env:
        # Under a tight limit, the scheduler collects its garbage sooner.
        - name: GOMEMLIMIT
          valueFrom: {resourceFieldRef: {resource: limits.memory, divisor: "1"}}
        ports:
        - {name: https, containerPort: 10259}
        # A standby fills no caches, so it never passes /readyz.
        startupProbe:
          httpGet: {path: /livez, port: https, scheme: HTTPS}
          periodSeconds: 2
          timeoutSeconds: 5
          failureThreshold: 90
        livenessProbe:
          httpGet: {path: /livez, port: https, scheme: HTTPS}
          timeoutSeconds: 15
        readinessProbe:
          httpGet: {path: /healthz, port: https, scheme: HTTPS}
          timeoutSeconds: 15
        resources: {{- toYaml $scheduler.resources | nindent 10 }}
        securityContext:
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities: {drop: [ALL]}
        volumeMounts:
        - {name: config, mountPath: /etc/hostport-scheduler, readOnly: true}
      volumes:
      - name: config
        configMap: {name: hostport-scheduler}
      {{- with $scheduler.nodeSelector }}
      nodeSelector: {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- with $scheduler.tolerations }}
      tolerations: {{- toYaml . | nindent 6 }}
      {{- end }}
      affinity:
        {{- if $scheduler.affinity }}
        {{- toYaml $scheduler.affinity | nindent 8 }}
        {{- else }}
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
          - weight: 100
            podAffinityTerm:
              topologyKey: kubernetes.io/hostname
              labelSelector:
                matchLabels: {app.kubernetes.io/name: hostport-scheduler}
        {{- end }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {{- include "hostports.metadata" (list . "hostport-scheduler") | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/name: hostport-scheduler}
{{- end }}
