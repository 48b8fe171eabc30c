package kubectl

import (
	"fmt"
	"syscall"

	v1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"hostports.dev/scheduler/internal/kube/client"
	"hostports.dev/scheduler/internal/ports/podports"
	"hostports.dev/scheduler/pkg/apis/v1alpha1"
	"hostports.dev/scheduler/test/testenv"
)

// This file has the steps of TestInstallation that spoil the scheduler's objects, its pods, or take parts of the chart away.

func spoiledScheduler(in *installation) {
	ctx, core := in.Context(), cluster.Client.CoreV1()
	stored, err := core.ConfigMaps(releaseNamespace).Get(ctx, "hostport-scheduler", metav1.GetOptions{})
	testenv.Must(in, err)
	configure := func(config string) {
		_, err := core.ConfigMaps(releaseNamespace).Patch(ctx, stored.Name, types.MergePatchType,
			fmt.Appendf(nil, `{"data":{"config.yaml":%q}}`, config), metav1.PatchOptions{FieldManager: "helm"})
		testenv.Must(in, err)
	}
	observe := func(generation int) {
		_, err := cluster.Client.AppsV1().Deployments(releaseNamespace).Patch(ctx, "hostport-scheduler", types.MergePatchType,
			fmt.Appendf(nil, `{"status":{"observedGeneration":%d,"replicas":2,"readyReplicas":1}}`, generation), metav1.PatchOptions{}, "status")
		testenv.Must(in, err)
	}
	api, err := client.New(cluster.Config)
	testenv.Must(in, err)
	leaders := api.Leaders(metav1.NamespaceSystem)

	// A leader that runs would mend its HostPortLeader.
	testenv.Must(in, in.scheduler.Signal(syscall.SIGSTOP))
	testenv.Must(in, leaders.Delete(ctx, testenv.SchedulerName, metav1.DeleteOptions{}))
	configure("profiles: none")
	observe(1)
	standby := testenv.Pod(releaseNamespace, "standby")
	standby.Labels, standby.Spec.NodeName = map[string]string{"app.kubernetes.io/name": "hostport-scheduler"}, "n1"
	in.setStatus(cluster.Create(in, standby), func(s *v1.PodStatus) {
		s.ContainerStatuses = []v1.ContainerStatus{{Name: standby.Spec.Containers[0].Name, State: v1.ContainerState{Waiting: &v1.ContainerStateWaiting{Reason: "ImagePullBackOff"}}}}
	})
	in.finds("Problem/scheduler/BadConfiguration", "Warning/scheduler/ReplicasNotReady", "Warning/guards/NotFenced")
	in.run(2, "status").says("pod ports/standby on node n1: ImagePullBackOff", "Push the images")
	cluster.Delete(in, standby)
	observe(0)

	configure(testenv.Config("{poolSource: API}"))
	in.finds("Warning/scheduler/NoLease")
	configure(stored.Data["config.yaml"])

	_, err = leaders.Create(ctx, &v1alpha1.HostPortLeader{ObjectMeta: metav1.ObjectMeta{Name: testenv.SchedulerName}, Holder: "former"}, metav1.CreateOptions{})
	testenv.Must(in, err)
	in.finds("Problem/guards/WrongLeader")
	testenv.Must(in, in.scheduler.Signal(syscall.SIGCONT))
	in.finds()
}

func troubledPods(in *installation) {
	in.setStatus(in.place("n1", in.pod("closed", "a: udp")), func(s *v1.PodStatus) {
		s.Conditions = append(s.Conditions, v1.PodCondition{Type: podports.ForwardedGate, Status: v1.ConditionFalse, Reason: "HostListens"})
	})
	nowhere := func(name string) *v1.Pod {
		pod := in.pod(name, "a: udp")
		pod.Spec.NodeSelector = map[string]string{"no": "such"}
		return cluster.Pending(in, cluster.Create(in, pod), "selector")
	}
	nowhere("picky")
	asScheduler := rest.CopyConfig(cluster.Config)
	asScheduler.BearerToken = cluster.Token(in, releaseNamespace, "hostport-scheduler")
	for name, annotations := range map[string]map[string]string{"bare": nil, "damaged": {podports.RecordKey: "{", podports.PortPrefix + "a": "7100"}} {
		testenv.Must(in, kubernetes.NewForConfigOrDie(asScheduler).CoreV1().Pods(in.namespace).Bind(in.Context(), &v1.Binding{
			ObjectMeta: metav1.ObjectMeta{Name: nowhere(name).Name, Annotations: annotations}, Target: v1.ObjectReference{Name: "n1"},
		}, metav1.CreateOptions{}))
	}
	moveNode := func(address string) {
		_, err := cluster.Client.CoreV1().Nodes().Patch(in.Context(), "n1", types.MergePatchType,
			fmt.Appendf(nil, `{"status":{"addresses":[{"type":"InternalIP","address":%q}]}}`, address), metav1.PatchOptions{}, "status")
		testenv.Must(in, err)
	}
	in.apply(`{apiVersion: v1, kind: ResourceQuota, metadata: {name: ports, namespace: NS}, spec: {hard: {requests.udp.hostports.dev/default: "1"}}}`)
	defer func() {
		testenv.Must(in, cluster.Client.CoreV1().ResourceQuotas(in.namespace).Delete(in.Context(), "ports", metav1.DeleteOptions{}))
	}()
	moveNode("127.0.0.2")
	defer moveNode("127.0.0.1")
	in.finds("Warning/pools/QuotaIdle", "Warning/pods/WaitingForOther", "Problem/pods/Unassigned", "Problem/pods/RecordUntrusted", "Problem/pods/NotForwarded", "Warning/pods/AddressChanged")
}

// removedParts follows the outage, so neither program runs. The next upgrade brings the parts back.
func removedParts(in *installation) {
	testenv.Must(in, cluster.Client.AdmissionregistrationV1().MutatingWebhookConfigurations().Delete(in.Context(), "zz-hostport-controller", metav1.DeleteOptions{}))
	in.deleteCRD("hostportclaims")
	testenv.Eventually(in, func() error {
		_, err := cluster.Client.CoreV1().Pods(in.namespace).Create(in.Context(), in.pod("untried", "a: udp"), metav1.CreateOptions{})
		return err
	})
	in.apply(`{apiVersion: hostports.dev/v1alpha1, kind: HostPortPool, metadata: {name: overlapping}, spec: {ports: "7009-7010"}}`)
	in.finds("Problem/scheduler/NoLeader", "Problem/controller/NoLeader", "Problem/controller/NoClaimsCRD", "Problem/webhook/NoWebhook",
		"Problem/pools/PoolNotServing", "Warning/pools/PoolInEphemeralRange", "Problem/pods/NotTried", "Problem/endpoints/StaleEndpoint")
	api, err := client.New(cluster.Config)
	testenv.Must(in, err)
	testenv.Must(in, api.Pools().Delete(in.Context(), "overlapping", metav1.DeleteOptions{}))
}

func (in *installation) deleteCRD(resource string) {
	crds := dynamic.NewForConfigOrDie(cluster.Config).Resource(apiextensionsv1.SchemeGroupVersion.WithResource("customresourcedefinitions"))
	testenv.Must(in, crds.Delete(in.Context(), resource+".hostports.dev", metav1.DeleteOptions{}))
}
