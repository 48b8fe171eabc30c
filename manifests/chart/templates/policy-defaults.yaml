{{- if include "hostports.mutates" . }}
{{- $isBlock := `matches(r'(?i),[\s\v\x85\pZ]*count')` }}
{{- $hasGate := "object.spec.?readinessGates.orValue([]).exists(gate, gate.conditionType == 'hostports.dev/forwarded')" }}
# Fills in what a pod with requests needs, so that the annotation is all that its author writes.
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingAdmissionPolicy
metadata:
  name: defaults.hostports.dev
  labels: {{- include "hostports.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  # Sidecars that a webhook adds get the variables too.
  reinvocationPolicy: IfNeeded
  matchConstraints:
    resourceRules:
    - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}
  # The API server runs a policy that has changed a pod once more, and a mutation takes the whole
  # pod through JSON even if it changes nothing. So the second run is skipped if nothing is missing.
  # The first never is, or a sidecar would get no second. It leaves a mark in the status, which
  # the server discards before it stores the pod. The sizes keep this within CEL's cost limit.
  matchConditions:
  - name: has-requests-and-may-lack-defaults
    expression: >-
      has(object.metadata.annotations) && object.metadata.annotations.exists(key, {{ include "hostports.cel.isRequest" . }}) &&
      !(object.?status.?reason.orValue('') == 'HostPortDefaultsAdded' &&
      object.spec.schedulerName == {{ squote .Values.schedulerName }} &&
      (object.spec.?hostNetwork.orValue(false) || {{ $hasGate }}) &&
      size(object.metadata.annotations) <= 64 &&
      [object.spec.containers + object.spec.?initContainers.orValue([])].all(containers, size(containers) <= 10 &&
      containers.all(c, has(c.env) && size(c.env) <= 200 && [c.env.map(own, own.name)].all(taken,
      'HOSTPORT_ADDRESS' in taken && 'HOSTPORT_ADDRESS_IPV4' in taken && 'HOSTPORT_ADDRESS_IPV6' in taken &&
      object.metadata.annotations.all(key, value, !key.startsWith('request.hostports.dev/') ||
      [key.split('/')[1].upperAscii().replace('-', '_')].all(name, 'HOSTPORT_' + name in taken &&
      size(value) <= 256 && (!value.{{ $isBlock }} || 'HOSTPORT_LAST_' + name in taken)))))))
  variables:
  # Other names, and more than 64, are refused later, with a better message than a bad variable would get.
  - name: names
    expression: >-
      object.metadata.annotations.filter(key, key.matches('^request[.]hostports[.]dev/[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$'))
      .map(key, key.split('/')[1]).sort().transformList(i, name, i < 64, name)
  # Pairs of a variable and the annotation that it reads.
  - name: sources
    expression: >-
      variables.names.map(name, ['HOSTPORT_' + name.upperAscii().replace('-', '_'), 'port.hostports.dev/' + name]) +
      variables.names.map(name, object.metadata.annotations['request.hostports.dev/' + name].{{ $isBlock }},
        ['HOSTPORT_LAST_' + name.upperAscii().replace('-', '_'), 'last-port.hostports.dev/' + name]) +
      [['HOSTPORT_ADDRESS', 'hostports.dev/address'],
       ['HOSTPORT_ADDRESS_IPV4', 'hostports.dev/address-ipv4'],
       ['HOSTPORT_ADDRESS_IPV6', 'hostports.dev/address-ipv6']]
  - name: env
    expression: >-
      variables.sources.map(source,
        {'name': dyn(source[0]), 'valueFrom': dyn({'fieldRef': {'fieldPath': "metadata.annotations['" + source[1] + "']"}})})
  # For each container, the entries that it lacks. A variable has a cost limit of its own, which the mutation then need not share.
  {{- range list "initContainers" "containers" }}
  - name: {{ . }}Lack
    expression: >-
      object.spec.?{{ . }}.orValue([]).map(c, !has(c.env) ? variables.env :
        [c.env.map(own, own.name)].map(taken, variables.env.filter(entry, !(entry.name in taken)))[0])
  {{- end }}
  # The variables go first in a container, so that $(HOSTPORT_NAME) expands in its own.
  # The node agent opens the readiness gate once the pod's ports forward.
  mutations:
  - patchType: JSONPatch
    jsonPatch:
      expression: >-
        [JSONPatch{op: 'add', path: '/status', value: {'reason': 'HostPortDefaultsAdded'}}] +
        (object.spec.schedulerName != 'default-scheduler' ? [] :
        [JSONPatch{op: 'replace', path: '/spec/schedulerName', value: {{ squote .Values.schedulerName }}}]) +
        {{- range list "initContainers" "containers" }}
        variables.{{ . }}Lack.transformList(i, entries, has(object.spec.{{ . }}[i].env) ?
        entries.transformList(j, entry, JSONPatch{op: 'add', path: '/spec/{{ . }}/' + string(i) + '/env/' + string(j), value: entry}) :
        [JSONPatch{op: 'add', path: '/spec/{{ . }}/' + string(i) + '/env', value: entries}]).flatten() +
        {{- end }}
        (object.spec.?hostNetwork.orValue(false) || {{ $hasGate }} ? [] :
        (has(object.spec.readinessGates) ? [] : [JSONPatch{op: 'add', path: '/spec/readinessGates', value: []}]) +
        [JSONPatch{op: 'add', path: '/spec/readinessGates/-', value: {'conditionType': 'hostports.dev/forwarded'}}])
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingAdmissionPolicyBinding
metadata:
  name: defaults.hostports.dev
  labels: {{- include "hostports.labels" . | nindent 4 }}
spec:
  policyName: defaults.hostports.dev
{{- end }}
