package advice

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"hostports.dev/scheduler/internal/admission"
)

type testCase struct {
	name string
	// annotations and spec are the pod's, as YAML's flow mappings without their braces. "R/" stands for the prefix of requests.
	annotations, spec             string
	configMaps, secrets, services []string
	want                          string
}

func parse[T any](t *testing.T, fields string) *T {
	t.Helper()
	object := new(T)
	if err := yaml.UnmarshalStrict([]byte("{"+strings.NewReplacer("R/", "request.hostports.dev/", "\t", " ").Replace(fields)+"}"), object); err != nil {
		t.Fatal(err)
	}
	return object
}

// advise first sets the annotations of earlier advice.
func (c testCase) advise(t *testing.T, follow []Annotation) Advice {
	t.Helper()
	annotate := func(meta *metav1.ObjectMeta) {
		for _, a := range follow {
			if a.Service == meta.Name {
				metav1.SetMetaDataAnnotation(meta, a.Key, a.Value)
			}
		}
	}
	var m Manifest
	for _, fields := range c.configMaps {
		m.AddConfigMap(parse[v1.ConfigMap](t, fields))
	}
	for _, fields := range c.secrets {
		m.AddSecret(parse[v1.Secret](t, fields))
	}
	for _, fields := range c.services {
		service := parse[v1.Service](t, fields)
		annotate(&service.ObjectMeta)
		if _, err := m.AddService(service); err != nil {
			t.Fatal(err)
		}
	}
	pod := admission.PodOf(parse[v1.PodTemplateSpec](t, "metadata: {labels: {app: a}, annotations: {"+c.annotations+"}}, spec: {"+c.spec+"}"))
	annotate(&pod.ObjectMeta)
	return m.For(pod)
}

func lines(a Advice) string {
	var all []string
	for _, l := range a.Leftovers {
		all = append(all, fmt.Sprintf("%d in %s -> %s", l.Number, l.Where, l.Write))
	}
	for _, annotation := range a.Annotations {
		all = append(all, strings.TrimSpace(annotation.Service+" "+annotation.Key+": "+annotation.Value))
	}
	return strings.ReplaceAll(strings.Join(append(all, a.Notes...), "\n"), "request.hostports.dev/", "R/")
}

func run(t *testing.T, cases []testCase) {
	for _, c := range cases {
		t.Run(c.name, func(t *testing.T) {
			got := c.advise(t, nil)
			if diff := cmp.Diff(strings.ReplaceAll(strings.TrimSpace(c.want), "\t", ""), lines(got)); diff != "" {
				t.Errorf("(-want +got):\n%s", diff)
			}
			if again := c.advise(t, got.Annotations); len(again.Annotations) > 0 {
				t.Errorf("once the advice is followed, there is more:\n%s", lines(again))
			}
		})
	}
}

const (
	web      = `R/web: "tcp,replaces=8080"`
	mounted  = `hostNetwork: true, containers: [{name: c, volumeMounts: [{name: conf, mountPath: /c}]}], `
	fromConf = mounted + `volumes: [{name: conf, configMap: {name: cm}}]`
)

func TestContainers(t *testing.T) {
	run(t, []testCase{{
		name: "commands and arguments", annotations: web,
		spec: `hostNetwork: true, initContainers: [{name: i, command: [sh, -c, "echo 8080 8080"]}],
			containers: [{name: c, args: ["--port=8080", "--other=18080", "--timeout=8080ms"], livenessProbe: {exec: {command: [curl, "localhost:8080"]}}, readinessProbe: {tcpSocket: {port: 8080}}}]`,
		want: `
			8080 in container i, command[2] -> $(HOSTPORT_WEB) in its place
			8080 in container c, args[0] -> $(HOSTPORT_WEB) in its place
			8080 in container c, livenessProbe -> $HOSTPORT_WEB in its place, in a command that sh -c runs`,
	}, {
		name: "a forwarded port keeps its number", annotations: web,
		spec:     `containers: [{name: c, args: ["8080"], ports: [{containerPort: 8080, hostPort: 80}]}]`,
		services: []string{`metadata: {name: s}, spec: {selector: {app: a}, ports: [{port: 8080}]}`},
	}, {
		name: "listen=assigned does not", annotations: `R/web: "tcp,replaces=8080,listen=assigned"`,
		spec: `containers: [{name: c, args: ["8080"]}]`,
		want: `8080 in container c, args[0] -> $(HOSTPORT_WEB) in its place`,
	}, {
		name: "a block", annotations: `R/rtp: "udp,count=3,replaces=5000"`,
		spec: `hostNetwork: true, containers: [{name: c, args: ["5001"], env: [{name: RANGE, value: 5000-5002}, {name: NEXT, value: "5003"}]}]`,
		want: `
			5001 in container c, args[0] -> HOSTPORT_RTP plus 1, which no variable gives: add a request with replaces=5001 if it can leave the block
			5000 in container c, variable RANGE -> the annotation env.hostports.dev/RANGE
			5002 in container c, variable RANGE -> the annotation env.hostports.dev/RANGE
			env.hostports.dev/RANGE: $(HOSTPORT_RTP)-$(HOSTPORT_LAST_RTP)`,
	}, {
		name: "variables that admission sets", annotations: `R/web: "tcp,replaces=8080,env=PORT", env.hostports.dev/URL: ":$(HOSTPORT_WEB)", env.hostports.dev/OLD: ":8080"`,
		spec: `hostNetwork: true, containers: [{name: c, env: [{name: PORT, value: "8080"}, {name: URL, value: ":8080"}]}]`,
		want: `8080 in annotation env.hostports.dev/OLD -> $(HOSTPORT_WEB) in its place`,
	}, {
		name: "an annotation would break a reference, or another container", annotations: web,
		spec: `hostNetwork: true, containers: [{name: c, env: [{name: PORT, value: "8080"}, {name: URL, value: "$(IP):8080"}]}, {name: d, env: [{name: PORT, value: "9"}]}]`,
		want: `
			8080 in container c, variable PORT -> $(HOSTPORT_WEB) in its place
			8080 in container c, variable URL -> $(HOSTPORT_WEB) in its place`,
	}, {
		name: "variables from objects", annotations: web,
		spec: `hostNetwork: true, containers: [{name: c, envFrom: [{prefix: X_, configMapRef: {name: cm}}, {secretRef: {name: s}}, {secretRef: {name: absent}}],
			env: [{name: X_HIDDEN, value: "1"}, {name: ONE, valueFrom: {configMapKeyRef: {name: cm, key: HIDDEN}}}]}]`,
		configMaps: []string{`metadata: {name: cm}, data: {LISTEN: ":8080", HIDDEN: "8080"}`, `metadata: {name: absent}, data: {A: "8080"}`},
		secrets:    []string{`metadata: {name: s}, data: {PORT: ODA4MAo=}, stringData: {DSN: "me:hunter2@localhost:8080"}`},
		want: `
			8080 in container c, variable DSN from Secret s -> the variable in the container's env, with $(HOSTPORT_WEB) in the number's place
			8080 in container c, variable ONE from ConfigMap cm -> the annotation env.hostports.dev/ONE
			8080 in container c, variable PORT from Secret s -> the annotation env.hostports.dev/PORT
			8080 in container c, variable X_LISTEN from ConfigMap cm -> the annotation env.hostports.dev/X_LISTEN
			env.hostports.dev/ONE: $(HOSTPORT_WEB)
			env.hostports.dev/PORT: $(HOSTPORT_WEB)
			env.hostports.dev/X_LISTEN: :$(HOSTPORT_WEB)
			Not searched, because the files do not have them: Secret absent.`,
	}})
}

func TestFiles(t *testing.T) {
	run(t, []testCase{{
		name: "each file is added to the request", annotations: `R/web: "TCP, replaces=8080, File=conf/done ,sticky,"`, spec: fromConf,
		configMaps: []string{`metadata: {name: cm}, data: {a: "x\r\nport 8080\r\n", b: "8080 8080\n\n8080", done: "8080", other: "80800"}`},
		want: `
			8080 in ConfigMap cm, key a, line 2 -> file=conf/a in the request web
			8080 in ConfigMap cm, key b, lines 1, 3 -> file=conf/b in the request web
			R/web: TCP, replaces=8080, File=conf/done+conf/a+conf/b,sticky`,
	}, {
		name: "only what the pod sees", annotations: web,
		spec: `hostNetwork: true, containers: [{name: c, volumeMounts: [{name: conf, mountPath: /c, subPath: etc}]}], volumes: [{name: unmounted, configMap: {name: cm}},
			{name: conf, projected: {sources: [{configMap: {name: cm, items: [{key: a, path: etcetera}]}}, {secret: {name: s, items: [{key: a, path: etc/app.conf}]}}]}}]`,
		configMaps: []string{`metadata: {name: cm}, data: {a: "8080"}`},
		secrets:    []string{`metadata: {name: s}, stringData: {a: "password hunter2 port 8080", b: "8080"}`},
		want: `
			8080 in Secret s, key a, line 1 -> file=conf/etc/app.conf in the request web
			R/web: tcp,replaces=8080,file=conf/etc/app.conf`,
	}, {
		name: "another namespace's ConfigMap", annotations: web, spec: fromConf,
		configMaps: []string{`metadata: {name: cm, namespace: other}, data: {a: "8080"}`},
		want:       `Not searched, because the files do not have them: ConfigMap cm.`,
	}, {
		name: "a path that the option cannot give", annotations: web,
		spec:       mounted + `volumes: [{name: conf, configMap: {name: cm, items: [{key: a, path: c++}]}}]`,
		configMaps: []string{`metadata: {name: cm}, data: {a: "8080"}`},
		want:       `8080 in ConfigMap cm, key a, line 1 -> $(HOSTPORT_WEB) in its place, and conf in the annotation hostports.dev/render`,
	}, {
		name: "options that would stop the pod", annotations: `R/web: "tcp,replaces=8080,file=conf/a+conf/typo"`, spec: fromConf,
		configMaps: []string{`metadata: {name: cm}, data: {a: "9090"}`},
		want: `
			The pod would not start, because the request web replaces 8080 in conf/a, which does not have that number.
			The pod would not start, because the request web names the file typo, which the volume conf lacks.`,
	}})
}

func TestServices(t *testing.T) {
	const pair = `hostNetwork: true, containers: [{name: c, ports: [{name: play, containerPort: 2456, protocol: UDP}, {name: query, containerPort: 2457, protocol: UDP}]}]`
	run(t, []testCase{{
		name: "numbers, also by default", annotations: web + `, R/m: "tcp,replaces=9090"`, spec: `hostNetwork: true, containers: [{name: c}]`,
		services: []string{
			`metadata: {name: s, annotations: {hostports.dev/target-ports: 9090=m}}, spec: {selector: {app: a}, ports: [{port: 80, targetPort: 8080}, {port: 9090}]}`,
			`metadata: {name: udp}, spec: {selector: {app: a}, ports: [{port: 8080, protocol: UDP}]}`,
			`metadata: {name: h}, spec: {clusterIP: None, selector: {app: a}, ports: [{port: 8080}]}`,
			`metadata: {name: named}, spec: {selector: {app: a}, ports: [{port: 8080, targetPort: web}]}`,
			`metadata: {name: other}, spec: {selector: {app: b}, ports: [{port: 8080}]}`,
			`metadata: {name: far, namespace: far}, spec: {selector: {app: a}, ports: [{port: 8080}]}`,
			`metadata: {name: external, annotations: {hostports.dev/selector: app=a}}, spec: {ports: [{name: web, port: 8080}]}`,
		},
		want: `
			8080 in Service s, targetPort of port 80/TCP -> hostports.dev/target-ports: 8080=web
			8080 in Service h, targetPort of port 8080/TCP -> hostports.dev/target-ports: 8080=web
			s hostports.dev/target-ports: 8080=web,9090=m
			h hostports.dev/target-ports: 8080=web
			The Service h is headless, so its clients connect straight to the pod, and must learn the number from an SRV record or from the pod.`,
	}, {
		name: "a block's later ports go by their own names", annotations: `R/game: "udp,count=3,replaces=play"`, spec: pair,
		services: []string{`metadata: {name: s}, spec: {selector: {app: a}, ports: [{port: 2456, protocol: UDP}, {port: 2457, protocol: UDP}, {port: 2458, protocol: UDP}]}`},
		want: `
			2456 in Service s, targetPort of port 2456/UDP -> hostports.dev/target-ports: 2456=game
			2457 in Service s, targetPort of port 2457/UDP -> hostports.dev/target-ports: 2457=query
			2458 in Service s, targetPort of port 2458/UDP -> a name of up to 15 characters for that container port, and the same name as the targetPort
			s hostports.dev/target-ports: 2456=game,2457=query`,
	}, {
		name: "one annotation cannot serve two requests for a number", annotations: `R/t: "tcp,replaces=53", R/u: "udp,replaces=53"`, spec: `hostNetwork: true, containers: [{name: c}]`,
		services: []string{`metadata: {name: s}, spec: {selector: {app: a}, ports: [{port: 53}, {port: 53, protocol: UDP}]}`},
		want: `
			53 in Service s, targetPort of port 53/TCP -> targetPort: t
			53 in Service s, targetPort of port 53/UDP -> targetPort: u`,
	}})
}

func TestFreeing(t *testing.T) {
	run(t, []testCase{{
		name: "no host port", spec: `containers: [{name: c, ports: [{containerPort: 80}], livenessProbe: {tcpSocket: {port: 81}}}]`,
	}, {
		name: "on the host network", annotations: `prometheus.io/port: "9100"`,
		spec: `hostNetwork: true, volumes: [{name: conf, configMap: {name: cm}}], containers: [{name: c, volumeMounts: [{name: conf, mountPath: /c}],
			livenessProbe: {httpGet: {port: 8081}}, readinessProbe: {httpGet: {host: db, port: 5432}}, startupProbe: {tcpSocket: {port: dns-tcp}}, env: [{name: GAME, value: "2456"}],
			ports: [{name: dns, containerPort: 53, protocol: UDP}, {name: dns-tcp, containerPort: 53}, {name: play, containerPort: 2456, protocol: UDP},
			{containerPort: 2457, protocol: UDP}, {name: last-one, containerPort: 2458}]}]`,
		configMaps: []string{`metadata: {name: cm}, data: {Corefile: ".:53 {}"}`},
		services:   []string{`metadata: {name: s}, spec: {selector: {app: a}, ports: [{port: 53}, {port: 53, protocol: UDP}]}`},
		want: `
			2456 in container c, variable GAME -> the annotation env.hostports.dev/GAME
			53 in ConfigMap cm, key Corefile, line 1 -> file=conf/Corefile in the request dns
			53 in Service s, targetPort of port 53/TCP -> hostports.dev/target-ports: 53=dns
			53 in Service s, targetPort of port 53/UDP -> hostports.dev/target-ports: 53=dns
			env.hostports.dev/GAME: $(HOSTPORT_PLAY)
			R/dns: tcp+udp,replaces=53,file=conf/Corefile
			R/play: udp,replaces=2456,count=2
			R/port-2458: tcp,replaces=2458
			R/port-8081: tcp,replaces=8081
			R/port-9100: tcp,replaces=9100
			s hostports.dev/target-ports: 53=dns`,
	}, {
		name: "on the pod network the process stays where it is",
		spec: `containers: [{name: c, args: ["8080"], ports: [{name: http, containerPort: 8080, hostPort: 80, hostIP: 127.0.0.1}, {containerPort: 9090}]}]`,
		want: `
			R/http: tcp,replaces=8080
			Host port 80/TCP on 127.0.0.1 would be open on every address of the node, as all assigned ports are.
			On the pod network, requests need the chart's agent.enabled, and the label hostports.dev/allow-forwarding=true on the namespace.`,
	}, {
		name: "annotations are not enough", spec: `hostNetwork: true, nodeName: n1, containers: [{name: c, ports: [{containerPort: 80}]}]`,
		want: `
			R/port-80: tcp,replaces=80
			The annotations are not enough, because admission would refuse the pod: a pod with nodeName bypasses the scheduler, so it would get no ports: use a nodeSelector on kubernetes.io/hostname instead.`,
	}})
}
