package admission_test

import (
	"fmt"
	"strings"
	"testing"

	"hostports.dev/scheduler/internal/admission"
	"hostports.dev/scheduler/internal/ports/podports"
)

// longestValue has many options, and is as long as a value may be.
var longestValue = fmt.Sprintf("%-255s,", "tcp+udp+sctp,count=16384,align=2,port=20000,pool="+strings.Repeat("p", 63))

// repeat numbers n copies of a format.
func repeat(n int, format string) string {
	var all strings.Builder
	for i := range n {
		fmt.Fprintf(&all, format, i)
	}
	return all.String()
}

// assigned is what the scheduler writes for the request "game: udp,count=2".
var assigned = []string{
	"port.hostports.dev/game: 20000", "last-port.hostports.dev/game: 20001", "hostports.dev/address: 192.0.2.1", "hostports.dev/address-ipv4: 192.0.2.1", "hostports.dev/address-ipv6: ",
	`hostports.dev/assigned: {"version":1,"uid":"x","node":"n","ports":[{"name":"game","protocols":["UDP"],"port":20000,"count":2}]}`,
}

func TestRefusals(t *testing.T) {
	const (
		env       = ";" + podports.EnvPrefix
		render    = "a: tcp;" + podports.RenderKey + ": "
		named     = "schedulerName: " + ours + ", "
		fixed     = "containers: [{name: c, ports: [{name: http, containerPort: 80, hostPort: 80}], env: [{name: PORT, value: '80'}], volumeMounts: [{name: conf, mountPath: /conf}]}], volumes: [{name: conf, configMap: {}}]"
		mounted   = "containers: [{name: c, volumeMounts: [{name: v, mountPath: /v}]}], volumes: "
		probed    = "containers: [{name: c, livenessProbe: {httpGet: {port: web}}}]"
		hooked    = "containers: [{name: c, lifecycle: {preStop: {httpGet: {port: web}}}}]"
		helped    = "containers: [{name: c, livenessProbe: {exec: {command: [/hostports/probe, grpc, --port=web]}}}]"
		counted   = "{name: greedy, resources: {limits: {udp.hostports.dev/media: 1}}}"
		overCount = "count more host ports than its annotations request"
	)
	restored := ";" + strings.Join(assigned, ";")
	type refusal struct {
		annotations, spec string
		option            option
		want              string
	}
	cases := map[string]refusal{
		"the largest requests":        {repeat(64, "p%062d: "+longestValue+";"), plain, nil, ""},
		"too many requests":           {repeat(65, "p%d: tcp;"), plain, nil, "the limit is 64"},
		"a long value":                {"game: " + longestValue + " ", plain, nil, `"request.hostports.dev/game": the value has 257 bytes`},
		"one bad request of two":      {"a: tcp; game: udp,cuont=2", plain, nil, `"request.hostports.dev/game": "cuont" is not an option`},
		"container port, hostNetwork": {"game: 80", onHost + plain, nil, "a hostNetwork pod has no container port"},
		"a key in capitals":           {"Request.HostPorts.dev/game: udp", plain, nil, "in lower case"},
		"another scheduler":           {"game: udp", "schedulerName: other, " + plain, nil, "set schedulerName to hostport-scheduler"},
		"no scheduler, no mutation":   {"game: udp", plain, noMutation, "set schedulerName to hostport-scheduler"},
		"nodeName":                    {"game: udp", "nodeName: node, " + plain, nil, "nodeName bypasses the scheduler"},
		"no containers":               {"game: udp", "", withCapacity, ""},

		"restored":                  {"game: udp,count=2" + restored, plain, nil, ""},
		"restored with nodeName":    {"game: udp,count=2" + restored, "nodeName: node, " + plain, nil, "nodeName bypasses the scheduler"},
		"restored elsewhere":        {"game: udp,count=2" + restored, "schedulerName: other, " + plain, nil, "set schedulerName"},
		"restored, request renamed": {"other: udp" + restored, plain, nil, "last-port.hostports.dev/game is written by the scheduler"},

		"keep at the limit":   {"a: udp,count=1000,keep; b: udp", plain, nil, ""},
		"keep over the limit": {"a: udp,count=1001,keep", plain, nil, "keep 1001 ports, and a namespace may keep 1000"},
		"keep with no claims": {"a: udp,keep", plain, noClaims, "keep needs claims"},

		"counts with no request":    {"", "containers: [" + counted + "]", withCapacity, overCount},
		"counts of another pool":    {"a: udp", "containers: [" + counted + "]", withCapacity, overCount},
		"counts in two containers":  {"a: udp,pool=media", plain + ", initContainers: [" + counted + "]", withCapacity, overCount},
		"env with no mutation":      {"a: tcp,env=A", named + plain, noMutation, "env needs the chart's admission webhook"},
		"replaces with no mutation": {"a: tcp,replaces=80", named + fixed, noMutation, "remove its hostPort"},
		"file with no mutation":     {"a: tcp,replaces=81,file=conf/a", named + onHost + plain, noMutation, "file needs the chart's admission webhook"},
		"render with no mutation":   {render + "conf", named + fixed, noMutation, "needs the chart's value policies.mutate"},

		"a variable with no request":  {env + "A: 1", plain, nil, "the pod requests none"},
		"a variable's key":            {"a: tcp; Env.hostports.dev/A: 1", plain, nil, "in lower case"},
		"a variable's name":           {"a: tcp" + env + "1A: 1", plain, nil, "write a variable's name"},
		"one of our variables":        {"a: tcp" + env + "HOSTPORT_A: 1", plain, nil, "are set for you"},
		"a variable set twice":        {"a: tcp,env=A" + env + "A: 1", plain, nil, "the request a also sets that variable"},
		"a long variable":             {"a: tcp" + env + "A: " + strings.Repeat("x", 4097), plain, nil, "the limit is 4096"},
		"the last port with no count": {"a: tcp" + env + "A: $(HOSTPORT_LAST_A)", plain, nil, `no variable "HOSTPORT_LAST_A": use one of HOSTPORT_A, HOSTPORT_ADDRESS`},
		"a reference in lower case":   {"a: tcp" + env + "A: $(hostport_a)", plain, nil, `no variable "hostport_a"`},
		"a reference with spaces":     {"a: tcp" + env + "A: $( HOSTPORT_A )", plain, nil, "no variable"},

		"env over the container port":    {"a: tcp,replaces=http,env=PORT", fixed, nil, "add listen=assigned if"},
		"an annotation over it":          {"a: tcp,replaces=http" + env + "PORT: $(HOSTPORT_A)", fixed, nil, "add listen=assigned if"},
		"env over a port before a /":     {"a: 80/tcp,env=PORT", fixed, nil, `remove the port before the "/" if`},
		"file on the pod network":        {"a: tcp,replaces=http,file=conf/a", fixed, nil, "add listen=assigned if"},
		"listen=declared settles it":     {"a: tcp,replaces=http,env=PORT,listen=declared", fixed, nil, ""},
		"listen=assigned settles it":     {"a: tcp,replaces=http,env=PORT,file=conf/a,listen=assigned", fixed, nil, ""},
		"env over something else":        {"a: tcp,replaces=http,env=PUBLIC_PORT", fixed, nil, ""},
		"env on the host network":        {"a: tcp,replaces=http,env=PORT", onHost + fixed, nil, ""},
		"render with no request":         {podports.RenderKey + ": conf", fixed, nil, "the pod requests none"},
		"render in capitals":             {"a: tcp; hostports.dev/Render: conf", fixed, nil, "in lower case"},
		"render as people type it":       {render + " Conf ,\r\n", fixed, nil, ""},
		"a missing volume":               {render + "conf,cnof", fixed, nil, `"cnof" cannot be rendered for the annotation hostports.dev/render or the option file: the pod has none of that name, and its volumes include ["conf"]`},
		"no volume at all":               {render, fixed, nil, "none of that name"},
		"file in a missing volume":       {"a: tcp,replaces=80,file=other/a", onHost + fixed, nil, `the volume "other"`},
		"too many volumes":               {render + repeat(33, "v%d,"), plain, nil, "the limit is 32"},
		"too many volumes, unchecked":    {render + repeat(33, "v%d,"), plain, noValidation, "the limit is 32"},
		"a missing volume, unchecked":    {render + "v", plain, noValidation, ""},
		"an emptyDir":                    {render + "v", mounted + "[{name: v, emptyDir: {}}]", nil, "not a ConfigMap, Secret or projected volume"},
		"a token":                        {render + "v", mounted + "[{name: v, projected: {sources: [{configMap: {}}, {serviceAccountToken: {path: t}}]}}]", nil, "would expire"},
		"a volume that nothing mounts":   {render + "v", plain + ", volumes: [{name: v, secret: {}}]", nil, "no container mounts it"},
		"two requests for one number":    {"a: tcp,replaces=53,file=conf/a; b: udp,replaces=53,file=conf/a", onHost + fixed, nil, "would both change 53"},
		"a volume in the helper's place": {"web: tcp", onHost + "containers: [{name: c, livenessProbe: {tcpSocket: {port: web}}, volumeMounts: [{name: own, mountPath: /hostports/}]}]", nil, "mount that volume elsewhere"},
		"a probe of a UDP request":       {"web: 80/udp", probed, nil, "that request lacks TCP"},
		"a probe with probes off":        {"web: tcp", probed, noProbes, "container c has a probe or hook on port web, and to follow the request web it needs the chart's values probes.enabled"},
		"a hook with probes off":         {"web: tcp", hooked, noProbes, "probes.enabled"},
		"a container port needs none":    {"web: 80/tcp", probed, noProbes, ""},
		"a probe with no mutation":       {"web: 80/tcp", named + probed, noMutation, "policies.mutate"},
		"the helper with probes off":     {"web: tcp", helped, noProbes, "runs /hostports/probe, which needs"},
		"the helper on an unknown port":  {"api: tcp", helped, nil, `on the port "web", which the pod does not request`},

		"the most variables":         {repeat(64, "p%d: tcp,count=1;"), "containers: [" + repeat(38, "{name: c%d},") + "]", nil, ""},
		"one container more":         {repeat(64, "p%d: tcp,count=1;"), "containers: [" + repeat(39, "{name: c%d},") + "]", nil, "may get 5,000"},
		"one more, unchecked":        {"a: tcp,count=1", plain + ", initContainers: [" + repeat(1001, "{name: c%d},") + "]", noValidation, "may get 5,000"},
		"the helpers do not count":   {"web: tcp,count=1", probed + ", initContainers: [" + repeat(1000, "{name: c%d},") + "]", nil, ""},
		"no room for the assignment": {"a: tcp; example.com/big: " + strings.Repeat("x", 255<<10), plain, nil, "limit of 256 KiB"},
	}
	for _, entry := range assigned {
		key, _, _ := strings.Cut(entry, ":")
		cases[key+" with no request"] = refusal{entry, plain, nil, key + " is written by the scheduler"}
	}
	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			_, err := try(t, rules(c.option), newPod(t, c.annotations, c.spec))
			wantError(t, err, c.want)
			_, err = rules(c.option).AdmitWorkload(admission.Workload{Kind: "StatefulSet", Pod: newPod(t, c.annotations, c.spec)})
			wantError(t, err, c.want)
		})
	}
}
