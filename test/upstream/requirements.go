//go:build requirements

// Package upstream keeps in go.mod the modules that `make test-upstream` needs. No build uses this tag.
package upstream

import (
	_ "k8s.io/kubernetes/test/integration/framework" // copied by the target, with the tests
	_ "k8s.io/kubernetes/test/utils/ktesting"
)
