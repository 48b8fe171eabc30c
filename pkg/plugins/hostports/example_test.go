package hostports_test

import (
	"context"
	"fmt"
	"log"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes/fake"
	"k8s.io/client-go/tools/events"
	"k8s.io/kubernetes/pkg/scheduler"
	schedulerconfig "k8s.io/kubernetes/pkg/scheduler/apis/config"
	"k8s.io/kubernetes/pkg/scheduler/framework"
	frameworkruntime "k8s.io/kubernetes/pkg/scheduler/framework/runtime"

	"hostports.dev/scheduler/pkg/plugins/hostports"
)

// This registers the plugin alone, as suits a simulation. Package command adds the takeover from an earlier process.
func ExampleNewFactory() {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	client := fake.NewClientset(&v1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "games"}})
	factory := informers.NewSharedInformerFactory(client, 0)

	plugins := schedulerconfig.PluginSet{Enabled: []schedulerconfig.Plugin{{Name: "PrioritySort"}, {Name: hostports.Name}}}
	sched, err := scheduler.New(ctx, client, factory, nil, func(string) events.EventRecorderLogger { return &events.FakeRecorder{} },
		scheduler.WithFrameworkOutOfTreeRegistry(frameworkruntime.Registry{hostports.Name: hostports.NewFactory(hostports.Options{UnsafeWithoutTakeover: true})}),
		scheduler.WithProfiles(schedulerconfig.KubeSchedulerProfile{SchedulerName: "mine", Plugins: &schedulerconfig.Plugins{MultiPoint: plugins}}))
	if err != nil {
		log.Fatal(err)
	}
	factory.Start(ctx.Done())
	factory.WaitForCacheSync(ctx.Done())

	// Without arguments, the profile has one pool of 10,000 ports.
	for _, request := range []string{"udp,count=100", "udp,port=80"} {
		pod := &v1.Pod{
			ObjectMeta: metav1.ObjectMeta{Namespace: "games", Annotations: map[string]string{"request.hostports.dev/game": request}},
			Spec:       v1.PodSpec{HostNetwork: true},
		}
		_, status, _ := sched.Profiles["mine"].RunPreFilterPlugins(ctx, framework.NewCycleState(), pod)
		fmt.Printf("%v %q\n", status.Code(), status.Message())
	}
	// Output:
	// Success ""
	// UnschedulableAndUnresolvable "invalid host port request: annotation \"request.hostports.dev/game\": 80 is not in pool \"default\": change port or pool"
}
