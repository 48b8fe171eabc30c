package kubectl

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"hostports.dev/scheduler/internal/kubectl/output"
)

// choice is a flag that takes one of a few words, in any case.
type choice[T ~string] struct {
	value   *T
	allowed []string
}

func (c choice[T]) String() string { return string(*c.value) }

func (choice[T]) Type() string { return "string" }

func (c choice[T]) Set(word string) error {
	for _, allowed := range c.allowed {
		if strings.EqualFold(strings.TrimSpace(word), allowed) {
			*c.value = T(allowed)
			return nil
		}
	}
	return fmt.Errorf("use one of %s", strings.Join(c.allowed, ", "))
}

func addChoice[T ~string](cmd *cobra.Command, value *T, name, shorthand, usage string, allowed ...T) {
	c := choice[T]{value: value}
	for _, word := range allowed {
		c.allowed = append(c.allowed, string(word))
	}
	cmd.Flags().VarP(c, name, shorthand, usage+". One of: "+strings.Join(c.allowed, ", "))
	complete(cmd, name, cobra.FixedCompletions(c.allowed, cobra.ShellCompDirectiveNoFileComp))
}

func addOutputFlags(cmd *cobra.Command, options *output.Options, more ...output.Format) {
	addChoice(cmd, &options.Format, "output", "o", "Output format", append([]output.Format{output.Wide, output.JSON, output.YAML}, more...)...)
	cmd.Flags().BoolVar(&options.NoHeaders, "no-headers", false, "Print tables without headers")
}
