{{/*
Variables that read the requests of variables.pod beside its containers, as internal/ports/podports does. The policies share
them. They must not fail on a bad request, which requests.hostports.dev refuses with a better message.
A variable is worked out only if something reads it.
*/}}

{{/* CEL: the value of an option in "options", or "". */}}
{{- define "hostports.cel.option" -}}
(options.map(option, option[0] == '{{ . }}', option[1]) + [''])[0]
{{- end }}

{{/* CEL: a call that says whether a request has one of the options in ".", such as "env|replaces". */}}
{{- define "hostports.cel.hasOption" -}}
matches(r'(?i),[\s\v\x85\pZ]*({{ . }})')
{{- end }}

{{/* CEL: the number that a string gives, or 0. */}}
{{- define "hostports.cel.number" -}}
({{ . }}.matches('^0*[0-9]{1,5}$') ? int({{ . }}) : 0)
{{- end }}

{{/* CEL: the number of the port in "port" as the kubelet finds it in the container ".", or else its name. */}}
{{- define "hostports.cel.lookUpPort" -}}
(type(port) != string ? port : ({{ . }}.?ports.orValue([]).map(own, own.?name.orValue('') == port, dyn(own.?containerPort.orValue(0))) + [dyn(port)])[0])
{{- end }}

{{- define "hostports.variables.parsed" -}}
# Other names, and more than 64, are refused.
- name: names
  expression: >-
    [variables.pod.?metadata.?annotations.orValue({}).filter(key, size(key) > 22 && key.matches('^request[.]hostports[.]dev/[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$'))
    .transformList(i, key, i < 64, key.split('/')[1])]{{ include "hostports.cel.sort" $ }}
# For "HTTP/udp, count=2": {name, port: "http", protocols: ["UDP"], count: 2, pool: "default", replaces: "", env: ""}
- name: parsed
  expression: >-
    variables.names.map(name, [string(variables.pod.metadata.annotations['request.hostports.dev/' + name])]
    .map(value, (size(value) > 256 ? '' : value).split(',', 12))
    .map(parts, [parts[0].lowerAscii().trim()].map(head, head.matches('^[0-9]*$') ? [head, 'tcp'] : head.contains('/') ? head.split('/', 2) : ['', head])
    .map(head, [parts.transformList(i, part, i > 0 && part.contains('='), part.split('=', 2)).map(pair, [pair[0].trim().lowerAscii(), pair[1].trim()])]
    .map(options, {
      'name': dyn(name), 'port': dyn(head[0].trim()),
      'protocols': dyn(['TCP', 'UDP', 'SCTP'].filter(protocol, head[1].contains(protocol.lowerAscii()))),
      'count': dyn([{{ include "hostports.cel.option" "count" }}].map(count, count == '' ? 1 : {{ include "hostports.cel.number" "count" }})[0]),
      'pool': dyn([{{ include "hostports.cel.option" "pool" }}].map(pool, pool == '' ? 'default' : pool)[0]),
      'replaces': dyn({{ include "hostports.cel.option" "replaces" }}.lowerAscii()),
      'env': dyn({{ include "hostports.cel.option" "env" }})})[0])[0])[0])
{{- end }}

{{- define "hostports.variables.resolved" -}}
{{ include "hostports.variables.parsed" . }}
- name: onHost
  expression: variables.pod.spec.?hostNetwork.orValue(false) == true
- name: anyReplaces
  expression: variables.names.exists(name, variables.pod.metadata.annotations['request.hostports.dev/' + name].{{ include "hostports.cel.hasOption" "replaces" }})
# The containers and the sidecars, each as [JSON path, container].
- name: lifelong
  expression: >-
    variables.pod.spec.containers.transformList(i, c, [dyn('/spec/containers/' + string(i)), dyn(c)]) +
    variables.pod.spec.?initContainers.orValue([]).transformList(i, c, c.?restartPolicy.orValue('') == 'Always', [dyn('/spec/initContainers/' + string(i)), dyn(c)])
# The ports that the author declared, starting with those that an earlier run has removed, which have no path.
- name: authored
  expression: >-
    (variables.onHost ? string(variables.pod.metadata.annotations[?'hostports.dev/replaced'].orValue('')) : '')
    .findAll('[-a-z0-9]*:[0-9]{1,5}/(TCP|UDP|SCTP)').map(entry, entry.replace('/', ':').split(':'))
    .map(entry, {'name': dyn(entry[0]), 'number': dyn(int(entry[1])), 'protocol': dyn(entry[2]), 'path': dyn(''), 'fixed': dyn(false)}) +
    [variables.lifelong.map(entry, entry[1].?ports.orValue([]).transformList(i, p, {
      'name': dyn(p.?name.orValue('')), 'number': dyn(p.?containerPort.orValue(0)), 'protocol': dyn(p.?protocol.orValue('TCP')),
      'path': dyn(string(entry[0]) + '/ports/' + string(i)), 'fixed': dyn(variables.onHost || p.?hostPort.orValue(0) != 0)}))]{{ include "hostports.cel.flatten" $ }}
# Each request with the container port that it refers to, or 0, and with the entries of "authored" that it replaces.
- name: resolved
  expression: >-
    variables.parsed.map(r, [string(r.replaces != '' ? r.replaces : r.port)]
    .map(given, given.matches('^[0-9]*$') ? {{ include "hostports.cel.number" "given" }} : int((variables.authored.map(p, p.name == given, p.number) + [dyn(0)])[0]))
    .map(number, {'request': dyn(r), 'number': dyn(number),
      'replaced': dyn(r.replaces == '' ? [] : variables.authored.filter(p, p.number == number && p.protocol in r.protocols))})[0])
{{- end }}

{{/*
Variables for the probes that the kubelet cannot carry out as they stand. In each, "at" says where the probe is, "unknown"
that its container declares no port of that name, and "followed" has the entry of variables.resolved that it is meant for, if any.
*/}}
{{- define "hostports.variables.probes" -}}
- name: probes
  expression: >-
    [variables.lifelong.map(entry, (
    {{- range $i, $probe := list "startupProbe" "livenessProbe" "readinessProbe" }}
    {{ if $i }}+ {{ end }}(has(entry[1].{{ $probe }}) ? [[dyn('{{ $probe }}'), dyn(entry[1].{{ $probe }})]] : [])
    {{- end }})
    .map(named, !has(named[1].exec) && (has(named[1].httpGet) || has(named[1].tcpSocket) || has(named[1].grpc)), {
      'path': dyn(string(entry[0]) + '/' + string(named[0])), 'containerPath': entry[0], 'container': entry[1], 'probe': named[1],
      'kind': dyn(has(named[1].httpGet) ? 'httpGet' : has(named[1].tcpSocket) ? 'tcpSocket' : 'grpc'),
      'action': dyn(has(named[1].httpGet) ? named[1].httpGet : has(named[1].tcpSocket) ? named[1].tcpSocket : named[1].grpc)}))]{{ include "hostports.cel.flatten" $ }}
    .map(p, [p.action.?port.orValue(0)].map(port, [{{ include "hostports.cel.lookUpPort" "p.container" }}]
    .map(found, {'at': dyn(p), 'port': dyn(port), 'unknown': dyn(type(found) == string),
      'followed': dyn(type(found) != string && !(variables.onHost && variables.anyReplaces) ? [] :
      (type(found) != string ? [] : variables.resolved.filter(r, r.request.name == port && 'TCP' in r.request.protocols)) +
      variables.resolved.filter(r, r.replaced.exists(gone, gone.protocol == 'TCP' && (type(found) == string ? gone.name == found : gone.number == found))))})[0])[0])
    .filter(p, p.unknown || size(p.followed) > 0)
# The entries of variables.lifelong whose author has written the helper into a probe or a hook.
- name: runningHelper
  expression: >-
    variables.lifelong.filter(entry,
    {{- range $i, $handler := list "startupProbe" "livenessProbe" "readinessProbe" "lifecycle.?postStart" "lifecycle.?preStop" }}
    {{ if $i }}|| {{ end }}entry[1].?{{ $handler }}.?exec.?command[?0].orValue('') == '/hostports/probe'
    {{- end }})
{{- end }}

{{/* For each resource that counts the pod's ports, their number. */}}
{{- define "hostports.variables.counts" -}}
- name: counts
  expression: >-
    [variables.parsed.filter(r, r.count > 0 && r.pool.matches('^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$'))
    .map(r, r.protocols.map(protocol, [dyn(string(protocol).lowerAscii() + '.hostports.dev/' + string(r.pool)), r.count])).flatten()]
    .map(pairs, [pairs.map(pair, string(pair[0]))].map(names, names.transformMapEntry(i, name, names.indexOf(name) == i,
    {name: pairs.map(pair, pair[0] == name, int(pair[1])).sum()}))[0])[0]
{{- end }}

{{/*
CEL: whether adding the variables would pass the cost limit of a mutation. It reads variables.names.
Release 0.1.0 reached that limit sooner.
*/}}
{{- define "hostports.cel.tooLarge" -}}
[3 + variables.names.map(name, variables.pod.metadata.annotations['request.hostports.dev/' + name])
.map(value, 1 + (value.{{ include "hostports.cel.hasOption" "count" }} ? 1 : 0) + (value.{{ include "hostports.cel.hasOption" "env" }} ? 1 : 0)).sum()]
.exists(added, [variables.pod.spec.containers, variables.pod.spec.?initContainers.orValue([])]
.exists(containers, size(containers) * added > 5000 || containers.map(c, size(c.?env.orValue([]))).sum() > 50000))
{{- end }}
