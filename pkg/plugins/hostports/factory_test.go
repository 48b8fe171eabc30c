package hostports

import (
	"strings"
	"testing"
)

func TestPluginAloneNeedsTheExplicitOption(t *testing.T) {
	_, err := NewFactory(Options{})(t.Context(), nil, rigHandle{rig: newCluster(t)})
	if err == nil || !strings.Contains(err.Error(), "UnsafeWithoutTakeover") {
		t.Errorf("got %v, want an error that names the option", err)
	}
}
