{{- if .Values.policies.validate }}
{{- $mutates := include "hostports.mutates" . }}
{{- $claims := include "hostports.claims" . }}
{{- $isPortName := "matches('^([0-9]+-?)*[a-z](-?[a-z0-9])*$')" }}
{{- $hasDefaults := "?env.orValue([]).exists(own, own.name == 'HOSTPORT_ADDRESS')" }}
{{- $usual := print "^(([1-9][0-9]{0,3}|[1-4][0-9]{4})/)?(tcp|udp|sctp|tcp[+]udp)"
  "(,count=[1-9][0-9]{0,3})?(,align=[1-9][0-9]{0,3})?(,pool=[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?)?(,sticky" (ternary "|,keep" "" (not (empty $claims))) ")?$" }}
# Refuses a pod whose requests cannot work, or that claims ports it was not
# given. It accepts exactly the requests that internal/ports/podports does.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: requests.hostports.dev
  labels: {{- include "hostports.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules: {{- include "hostports.podsAndWorkloads" . | nindent 4 }}
  # Parsing is slow in CEL. A pod skips it if it names our scheduler and writes every request in the
  # usual way, with the options in the usual order and numbers too small to pass 65535 together.
  matchConditions:
  - name: has-our-annotations-and-may-be-wrong
    expression: >-
      {{ include "hostports.cel.pod" "object" }}
      .?metadata.?annotations.orValue({}).exists(key, {{ include "hostports.cel.isOurs" . }}) &&
      {{ include "hostports.cel.podIsNew" . }} &&
      !(request.kind.kind == 'Pod' && dyn(object).spec.schedulerName == {{ squote .Values.schedulerName }} && !has(dyn(object).spec.nodeName) &&
      {{- if $mutates }}
      dyn(object).spec.containers[0].{{ $hasDefaults }} &&
      {{- end }}
      size(object.metadata.annotations) <= 64 && object.metadata.annotations.all(key, value,
      !key.matches('^request[.]hostports[.]dev/[a-z0-9]([-a-z0-9]*[a-z0-9])?$') ? !{{ include "hostports.cel.isOurs" . }} :
      !key.matches('/(address|last-)') && size(value) <= 256 && value.matches({{ squote $usual }}) &&
      !(value.contains('/') && dyn(object).spec.?hostNetwork.orValue(false))))
  variables:
  - name: pod
    expression: {{ include "hostports.cel.pod" "object" | quote }}
  {{- include "hostports.variables.resolved" . | nindent 2 }}
  - name: requests
    expression: variables.pod.metadata.annotations.transformMap(key, value, {{ include "hostports.cel.isRequest" . }}, string(value))
  - name: unrequested
    expression: >-
      variables.pod.metadata.annotations.filter(key, {{ include "hostports.cel.isAssigned" . }} &&
        (key.startsWith('hostports.dev/') ? size(variables.requests) == 0 : !('request.hostports.dev/' + key.split('/')[1] in variables.requests)))

  # Each of the next variables maps a request's key to a part of its value, which
  # in these comments is "80/TCP + udp, count=2, sticky,".
  # ["80/TCP + udp", "count=2", "sticky"]. A value with more than ten parts is
  # wrong whatever they are, so splitting stops early.
  - name: parts
    expression: >-
      (size(variables.requests) > 64 ? {} : variables.requests).transformMap(key, value, size(bytes(value)) <= 256, value.split(',', 12))
      .transformMap(key, parts, parts.transformList(i, part, i == 0 || i < size(parts) - 1 || part.trim() != '', part.trim()))
  # ["80", "tcp + udp"], or the protocols alone.
  - name: head
    expression: >-
      variables.parts.transformMap(key, parts,
        parts == [''] ? ['tcp'] :
        parts[0].matches('^[0-9]+$') ? [parts[0], 'tcp'] :
        parts[0].lowerAscii().split('/', 2).map(word, word.trim()))
  # ["tcp", "udp"]
  - name: protocols
    expression: variables.head.transformMap(key, head, head[size(head) - 1].split('+', 4).map(word, word.trim()))
  # [["count", "2"], ["sticky"]]
  - name: options
    expression: >-
      variables.parts.transformMap(key, parts, parts.transformList(i, part, i > 0,
        part.split('=', 2).transformList(j, word, j == 0 ? word.trim().lowerAscii() : word.trim())))
  # ["count", "sticky"]
  - name: given
    expression: variables.options.transformMap(key, options, options.map(option, option[0]))
  # {"container": 80, "count": 2}, with 0 for anything but a number from 1 to 99999. The name of a port has no entry.
  - name: numbers
    expression: >-
      variables.options.transformMap(key, options,
        (size(variables.head[key]) == 2 && !(size(variables.head[key][0]) <= 15 && variables.head[key][0].{{ $isPortName }}) ? [['container', variables.head[key][0]]] : []) +
        options.transformList(i, option, (option[0] in ['count', 'align', 'port'] ||
        option[0] == 'replaces' && !(size(option) == 2 && size(option[1]) <= 15 && option[1].lowerAscii().{{ $isPortName }})) && variables.given[key].indexOf(option[0]) == i, option))
      .transformMap(key, pairs, pairs.transformMapEntry(i, pair,
        {pair[0]: size(pair) == 2 && pair[1].matches('^0*[0-9]{1,5}$') ? int(pair[1]) : 0}))
  # What is wrong, or "".
  - name: problem
    expression: >-
      variables.numbers.transformMap(key, numbers,
        !key.matches('^request[.]hostports[.]dev/[a-z0-9]([-a-z0-9]*[a-z0-9])?$') ?
          'write request.hostports.dev/NAME in lower case, with only letters, digits and inner hyphens in NAME' :
        key.matches('/(address|last-)') ?
          'a name that starts with "address" or "last-" would collide with another HOSTPORT_ variable: choose another' :
        variables.protocols[key].exists(i, word, !(word in ['tcp', 'udp', 'sctp']) || variables.protocols[key].indexOf(word) != i) ?
          'start with tcp, udp or sctp, each at most once and joined by "+", as in "tcp+udp,count=2"' :
        variables.given[key].exists(word, !(word in ['count', 'align', 'port', 'pool', 'replaces', 'env', 'sticky', 'keep', 'symmetric'])) ?
          'an option is unknown: use count=N, align=N, pool=NAME, port=N, replaces=PORT, env=VAR, sticky, keep or symmetric, and join protocols with "+"' :
        variables.given[key].exists(i, word, variables.given[key].indexOf(word) != i) ?
          'an option is repeated: keep one' :
        variables.options[key].exists(option, option[0] in ['sticky', 'keep', 'symmetric'] && size(option) == 2) ?
          'sticky takes no value, and nor do keep and symmetric: write the word alone' :
        variables.options[key].exists(option, option[0] == 'env' && !option[?1].orValue('').matches('^[A-Za-z_][-._A-Za-z0-9]*$')) ?
          'give env the name of a variable, of letters, digits, "_", "-" and ".", as in env=RTP_PORT' :
        variables.options[key].exists(option, option[0] == 'env' && option[1].matches('^HOSTPORTS?_')) ?
          'variables that start with HOSTPORT_ or HOSTPORTS_ are set for you: give env another name, or drop it' :
        variables.options[key].exists(option, option[0] == 'pool' && !option[?1].orValue('').matches('^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$')) ?
          'the pool name is not a DNS label: use up to 63 lower-case letters, digits and inner hyphens' :
        numbers.?count.orValue(1) < 1 || numbers.?count.orValue(1) > 16384 ?
          'write count as a whole number from 1 to 16384' :
        numbers.exists(name, number, number < 1 || number > 65535) ?
          'write port and align as whole numbers from 1 to 65535, and the container port and replaces as such a number or the name of a declared port' :
        'port' in numbers && 'sticky' in variables.given[key] ?
          'port and sticky both choose the number: keep one' :
        'keep' in variables.given[key] && ('port' in numbers || 'sticky' in variables.given[key]) ?
          'keep chooses the number, as port and sticky do: use one of the three' :
        'symmetric' in variables.given[key] && !('udp' in variables.protocols[key]) ?
          'symmetric applies only to UDP: add udp to the protocols, or drop symmetric' :
        'replaces' in variables.given[key] && size(variables.head[key]) == 2 ?
          'replaces gives the container port already: remove the port before the "/"' :
        numbers.?port.orValue(0) % numbers.?align.orValue(1) != 0 ?
          'port is not a multiple of align: change one, or drop align' :
        [numbers.?port.orValue(0), numbers.?container.orValue(0)].max() + numbers.?count.orValue(1) > 65536 ?
          'the block runs past 65535: lower count or the first port' :
        size(variables.head[key]) == 2 && variables.onHost ?
          'a hostNetwork pod has no container port: remove it and listen on the assigned number, or write replaces=' + variables.head[key][0] + ' if the pod declares it' :
        {{- if not $claims }}
        'keep' in variables.given[key] ?
          'keep needs claims, which are off: have the values claims.enabled and controller.enabled set, or write sticky, which holds nothing while the pod is away' :
        {{- end }}
        {{- if not $mutates }}
        'env' in variables.given[key] ?
          'env needs the mutating policy of Kubernetes 1.36: drop it, and give the container that variable with a fieldRef to the annotation port.hostports.dev/' + key.split('/')[1] :
        {{- end }}
        '')

  - name: symmetric
    expression: variables.resolved.filter(r, r.number > 0 && !variables.onHost && 'symmetric' in variables.given['request.hostports.dev/' + string(r.request.name)])
  # What is wrong between the requests and the pod's ports, if each request is right in itself.
  - name: mismatches
    expression: >-
      size(variables.problem) != size(variables.requests) || variables.problem.exists(key, problem, problem != '') ||
      !variables.given.exists(key, given, 'replaces' in given || 'env' in given || 'symmetric' in given ||
      size(variables.head[key]) == 2 && !('container' in variables.numbers[key])) ? [] :
      [variables.resolved.map(r, [r.request].map(own,
        own.port != '' && r.number == 0 ?
          'no container declares a port named ' + string(own.port) + ': write the name of one that is declared, or its number' :
        own.replaces != '' && !r.replaced.exists(p, p.name == own.replaces || own.replaces.matches('^[0-9]+$')) ?
          'no container declares the port ' + string(own.replaces) + ' for ' + own.protocols.join('+') +
          ': give replaces the name or containerPort of one that is declared, and give the request its protocol' :
        !variables.onHost && r.number + own.count > 65536 ?
          'the block runs past 65535: lower count or the first port' :
        own.env != '' && variables.parsed.exists(other, other.name != own.name && other.env == own.env) ?
          'another request also has env=' + string(own.env) + ': give each request a variable of its own' :
        own.replaces != '' && variables.resolved.exists(other, other.number == r.number && other.request.name != own.name && other.replaced.exists(p, p.protocol in own.protocols)) ?
          'another request replaces the same port: keep replaces on one of them' :
        variables.symmetric.exists(other, other.request.name == own.name) && variables.symmetric.exists(other,
        other.request.name != own.name && other.number < r.number + own.count && r.number < other.number + other.request.count) ?
          'another request is symmetric for the same container port, which can leave from only one number: keep symmetric on one of them' :
        {{- if $mutates }}
        request.kind.kind == 'Pod' && r.replaced.exists(p, p.fixed) ?
          'the port ' + string(own.replaces) + ' is still declared, because a webhook added it or the option after the mutating policy had run: write both in the pod itself' :
        {{- else }}
        r.replaced.exists(p, p.fixed) ?
          'the port ' + string(own.replaces) + ' is still declared, and removing it needs the mutating policy of Kubernetes 1.36: ' +
          (variables.onHost ? 'remove both the port and replaces' : 'remove its hostPort') :
        {{- end }}
        '').map(problem, problem != '', 'annotation request.hostports.dev/' + string(r.request.name) + ': ' + problem))]{{ include "hostports.cel.flatten" $ }}
  {{- if $mutates }}
  - name: awaitsDefaults
    expression: size(variables.names) > 0 && (request.kind.kind != 'Pod' || !variables.pod.spec.containers.exists(c, c.{{ $hasDefaults }}))
  {{- end }}

  validations:
  - expression: size(variables.unrequested) == 0
    messageExpression: "'annotation ' + variables.unrequested.min() + ' is written by the scheduler, and no request asks for it: remove it'"
  - expression: variables.pod.spec.?nodeName.orValue('') == ''
    message: "a pod with nodeName bypasses the scheduler, so it would get no ports: use a nodeSelector on kubernetes.io/hostname instead"
  {{- if $mutates }}
  - expression: >-
      !variables.awaitsDefaults || size(variables.requests) > 64 ||
      !{{- include "hostports.cel.tooLarge" . | nindent 6 }}
    message: >-
      the pod is too large to be given its HOSTPORT_ variables: its containers may get 5,000 between them and have 50,000 of their own,
      and so may its init containers, so use fewer containers or requests
  # The API server does not run a policy again that did not match the pod at first.
  - expression: >-
      !variables.awaitsDefaults || request.kind.kind != 'Pod' ||
      (variables.onHost || variables.pod.spec.?readinessGates.orValue([]).exists(gate, gate.conditionType == 'hostports.dev/forwarded')) &&
      variables.names.all(name, variables.pod.spec.containers.exists(c, c.?env.orValue([]).exists(own,
      own.?valueFrom.?fieldRef.?fieldPath.orValue('') == "metadata.annotations['port.hostports.dev/" + name + "']")))
    message: >-
      a webhook added the host port request after the mutating policy had run, so the pod lacks its variables or its readiness gate:
      put the annotation on the pod or its template, or have the webhook add those and schedulerName too
  {{- end }}
  - expression: >-
      {{- include "hostports.cel.namesOurScheduler" . | nindent 6 }}
    message: "only one scheduler answers request.hostports.dev/ annotations: set schedulerName to {{ .Values.schedulerName }}"
  - expression: size(variables.requests) <= 64
    message: "a pod may have 64 request.hostports.dev/ annotations: ask for consecutive ports with count=N"
  - expression: variables.requests.all(key, value, size(bytes(value)) <= 256)
    messageExpression: "'annotation ' + variables.requests.filter(key, size(bytes(variables.requests[key])) > 256).min() + ': the limit is 256 bytes: shorten the value'"
  - expression: variables.problem.all(key, problem, problem == '')
    messageExpression: "variables.problem.transformList(key, problem, problem != '', 'annotation ' + key + ': ' + problem).min()"
  - expression: size(variables.mismatches) == 0
    messageExpression: "size(variables.mismatches) == 0 ? '' : variables.mismatches[0]"
---
{{ include "hostports.denyBinding" (list . "requests.hostports.dev") }}
{{- end }}
