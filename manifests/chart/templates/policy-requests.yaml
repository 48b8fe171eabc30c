{{- if .Values.policies.validate }}
{{- $usual := print "^(([1-9][0-9]{0,3}|[1-4][0-9]{4})/)?(tcp|udp|sctp|tcp[+]udp)"
  "(,count=[1-9][0-9]{0,3})?(,align=[1-9][0-9]{0,3})?(,pool=[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?)?(,sticky)?$" }}
# Refuses a pod whose requests cannot work, or that claims ports it was not
# given. It accepts exactly the requests that pkg/podports does.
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
      size(object.metadata.annotations) <= 64 && object.metadata.annotations.all(key, value,
      !key.matches('^request[.]hostports[.]dev/[a-z0-9]([-a-z0-9]*[a-z0-9])?$') ? !{{ include "hostports.cel.isOurs" . }} :
      !key.matches('/(address|last-)') && size(value) <= 256 && value.matches({{ squote $usual }}) &&
      !(value.contains('/') && dyn(object).spec.?hostNetwork.orValue(false))))
  variables:
  - name: pod
    expression: {{ include "hostports.cel.pod" "object" | quote }}
  - name: requests
    expression: variables.pod.metadata.annotations.transformMap(key, value, {{ include "hostports.cel.isRequest" . }}, string(value))
  - name: unrequested
    expression: >-
      variables.pod.metadata.annotations.filter(key, {{ include "hostports.cel.isAssigned" . }} &&
        (key.startsWith('hostports.dev/') ? size(variables.requests) == 0 : !('request.hostports.dev/' + key.split('/')[1] in variables.requests)))

  # Each of the next variables maps a request's key to a part of its value, which
  # in these comments is "80/TCP + udp, count=2, sticky,".
  # ["80/TCP + udp", "count=2", "sticky"]. A value with more than six parts is
  # wrong whatever they are, so splitting stops early.
  - name: parts
    expression: >-
      (size(variables.requests) > 64 ? {} : variables.requests).transformMap(key, value, size(bytes(value)) <= 256, value.split(',', 8))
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
  # {"container": 80, "count": 2}, with 0 for anything but a number from 1 to 99999.
  - name: numbers
    expression: >-
      variables.options.transformMap(key, options,
        (size(variables.head[key]) == 2 ? [['container', variables.head[key][0]]] : []) +
        options.transformList(i, option, option[0] in ['count', 'align', 'port'] && variables.given[key].indexOf(option[0]) == i, option))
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
        variables.given[key].exists(word, !(word in ['count', 'align', 'port', 'pool', 'sticky'])) ?
          'an option is unknown: use count=N, align=N, pool=NAME, port=N or sticky, and join protocols with "+"' :
        variables.given[key].exists(i, word, variables.given[key].indexOf(word) != i) ?
          'an option is repeated: keep one' :
        variables.options[key].exists(option, option[0] == 'sticky' && size(option) == 2) ?
          'sticky takes no value: write "sticky" alone' :
        variables.options[key].exists(option, option[0] == 'pool' && !option[?1].orValue('').matches('^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$')) ?
          'the pool name is not a DNS label: use up to 63 lower-case letters, digits and inner hyphens' :
        numbers.?count.orValue(1) < 1 || numbers.?count.orValue(1) > 16384 ?
          'write count as a whole number from 1 to 16384' :
        numbers.exists(name, number, number < 1 || number > 65535) ?
          'write port, align and the container port as whole numbers from 1 to 65535' :
        'port' in numbers && 'sticky' in variables.given[key] ?
          'port and sticky both choose the number: keep one' :
        numbers.?port.orValue(0) % numbers.?align.orValue(1) != 0 ?
          'port is not a multiple of align: change one, or drop align' :
        [numbers.?port.orValue(0), numbers.?container.orValue(0)].max() + numbers.?count.orValue(1) > 65536 ?
          'the block runs past 65535: lower count or the first port' :
        'container' in numbers && variables.pod.spec.?hostNetwork.orValue(false) ?
          'a hostNetwork pod has no container port: remove it and listen on the assigned number' :
        '')

  validations:
  - expression: size(variables.unrequested) == 0
    messageExpression: "'annotation ' + variables.unrequested.min() + ' is written by the scheduler, and no request asks for it: remove it'"
  - expression: variables.pod.spec.?nodeName.orValue('') == ''
    message: "a pod with nodeName bypasses the scheduler, so it would get no ports: use a nodeSelector on kubernetes.io/hostname instead"
  - expression: >-
      {{- include "hostports.cel.namesOurScheduler" . | nindent 6 }}
    message: "only one scheduler answers request.hostports.dev/ annotations: set schedulerName to {{ .Values.schedulerName }}"
  - expression: size(variables.requests) <= 64
    message: "a pod may have 64 request.hostports.dev/ annotations: ask for consecutive ports with count=N"
  - expression: variables.requests.all(key, value, size(bytes(value)) <= 256)
    messageExpression: "'annotation ' + variables.requests.filter(key, size(bytes(variables.requests[key])) > 256).min() + ': the limit is 256 bytes: shorten the value'"
  - expression: variables.problem.all(key, problem, problem == '')
    messageExpression: "variables.problem.transformList(key, problem, problem != '', 'annotation ' + key + ': ' + problem).min()"
---
{{ include "hostports.denyBinding" (list . "requests.hostports.dev") }}
{{- end }}
