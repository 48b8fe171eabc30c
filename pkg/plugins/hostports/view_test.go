package hostports

import (
	"testing"

	"hostports.dev/scheduler/pkg/allocator"
)

func TestRefusalWithoutAMessageStillRefuses(t *testing.T) {
	if status := new(view).status(&allocator.Refusal{}); !status.IsRejected() {
		t.Errorf("the status is %v", status.Code())
	}
}
