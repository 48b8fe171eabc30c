package kubectl

import (
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/tools/pager"
)

func complete(cmd *cobra.Command, flag string, values cobra.CompletionFunc) {
	utilruntime.Must(cmd.RegisterFlagCompletionFunc(flag, values))
}

// completeNames completes the names of pods, nodes or namespaces.
func (s *session) completeNames(resource string) cobra.CompletionFunc {
	return func(cmd *cobra.Command, _ []string, prefix string) ([]string, cobra.ShellCompDirective) {
		config, err := s.config.ToRESTConfig()
		if err != nil {
			return nil, cobra.ShellCompDirectiveError
		}
		client, err := metadata.NewForConfig(config)
		if err != nil {
			return nil, cobra.ShellCompDirectiveError
		}
		namespace := metav1.NamespaceNone
		if resource == "pods" {
			namespace, _, _ = s.config.ToRawKubeConfigLoader().Namespace() // it fails only where ToRESTConfig does
		}
		var names []string
		err = pager.New(pager.SimplePageFunc(func(options metav1.ListOptions) (runtime.Object, error) {
			return client.Resource(v1.SchemeGroupVersion.WithResource(resource)).Namespace(namespace).List(cmd.Context(), options)
		})).EachListItem(cmd.Context(), metav1.ListOptions{}, func(item runtime.Object) error {
			if name := item.(metav1.Object).GetName(); strings.HasPrefix(name, prefix) {
				names = append(names, name)
			}
			return nil
		})
		if err != nil {
			return nil, cobra.ShellCompDirectiveError
		}
		return names, cobra.ShellCompDirectiveNoFileComp
	}
}

func (s *session) completeContexts(*cobra.Command, []string, string) ([]string, cobra.ShellCompDirective) {
	config, err := s.config.ToRawKubeConfigLoader().RawConfig()
	if err != nil {
		return nil, cobra.ShellCompDirectiveError
	}
	return slices.Sorted(maps.Keys(config.Contexts)), cobra.ShellCompDirectiveNoFileComp
}
