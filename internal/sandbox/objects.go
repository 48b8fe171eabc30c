package sandbox

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	v1 "k8s.io/api/core/v1"
	apiresource "k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	"k8s.io/cli-runtime/pkg/resource"

	"hostports.dev/scheduler/examples"
	"hostports.dev/scheduler/internal/ports/podports"
	"hostports.dev/scheduler/manifests"
)

// create creates a manifest's objects, by default in the default namespace, and
// returns how many pods they are going to make. If group is given, it creates only that API group's.
func (c *cluster) create(ctx context.Context, manifest []byte, group ...string) (pods int64, err error) {
	var infos []*resource.Info
	// A new resource takes a moment to be served.
	if err := until(ctx, "the kinds of a manifest", func() (err error) {
		flags := &genericclioptions.ConfigFlags{KubeConfig: &c.Kubeconfig, CacheDir: new(c.cacheDir())}
		infos, err = resource.NewBuilder(flags.WithDiscoveryBurst(300)).Unstructured().NamespaceParam(metav1.NamespaceDefault).DefaultNamespace().
			Stream(bytes.NewReader(manifest), "manifest").Do().Infos()
		return err
	}); err != nil {
		return 0, err
	}
	for _, info := range infos {
		if len(group) > 0 && !slices.Contains(group, info.Mapping.Resource.Group) {
			continue
		}
		created, err := resource.NewHelper(info.Client, info.Mapping).WithFieldValidation(metav1.FieldValidationStrict).Create(info.Namespace, false, info.Object)
		if err != nil {
			return 0, fmt.Errorf("creating %s: %w", info.ObjectName(), err)
		}
		for _, field := range []string{"replicas", "parallelism"} {
			n, _, _ := unstructured.NestedInt64(created.(*unstructured.Unstructured).Object, "spec", field)
			pods += n
		}
	}
	return pods, nil
}

// createVolumes makes volumes for StatefulSets to claim. Nothing mounts them.
func (c *cluster) createVolumes(ctx context.Context) error {
	const volumes = 20
	for i := range volumes {
		if _, err := c.client.CoreV1().PersistentVolumes().Create(ctx, &v1.PersistentVolume{
			ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("volume-", i)},
			Spec: v1.PersistentVolumeSpec{
				Capacity:               v1.ResourceList{v1.ResourceStorage: apiresource.MustParse("1Ti")},
				AccessModes:            []v1.PersistentVolumeAccessMode{v1.ReadWriteOnce},
				PersistentVolumeSource: v1.PersistentVolumeSource{CSI: &v1.CSIPersistentVolumeSource{Driver: "sandbox.example.com", VolumeHandle: fmt.Sprint(i)}},
			},
		}, metav1.CreateOptions{}); err != nil {
			return err
		}
	}
	return nil
}

// createExamples installs the chart's webhooks and admission policies, on which the examples rely, and then creates the examples in these files.
func (c *cluster) createExamples(ctx context.Context, files []string) (pods int64, err error) {
	c.say("Installing the chart's webhooks and admission policies")
	if _, err := c.create(ctx, manifests.Install, registrationv1.GroupName); err != nil {
		return 0, err
	}
	if err := until(ctx, "the webhook", func() error {
		pod, err := c.client.CoreV1().Pods(metav1.NamespaceDefault).Create(ctx, &v1.Pod{
			ObjectMeta: metav1.ObjectMeta{Name: "trial", Annotations: map[string]string{podports.RequestPrefix + "trial": ""}},
			Spec:       v1.PodSpec{Containers: []v1.Container{{Name: "trial", Image: "trial"}}},
		}, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		if err == nil && len(pod.Spec.Containers[0].Env) == 0 {
			return errors.New("a trial pod got no variables")
		}
		return err
	}); err != nil {
		return 0, err
	}
	for _, file := range files {
		c.say("Creating examples/%s", file)
		manifest, err := examples.Files.ReadFile(file)
		if err != nil {
			return 0, err
		}
		n, err := c.create(ctx, manifest)
		if err != nil {
			return 0, err
		}
		pods += n
	}
	return pods, nil
}
