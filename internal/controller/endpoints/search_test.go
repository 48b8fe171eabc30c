package endpoints

import (
	"slices"
	"testing"
)

func TestSearchCompletesAMember(t *testing.T) {
	other := testService(t, "selector: {app: b}, "+gamePort)
	other.Name = "other"
	r := newRig(t, testService(t, selects+gamePort), other, testPod(t, "udp", true))
	for partial, want := range map[member][]member{
		{Namespace: "red", Pod: "p"}:         {theMember},
		{Namespace: "red", Service: "s"}:     {theMember},
		{Namespace: "red", Service: "other"}: nil,
		{Namespace: "red", Service: "gone"}:  nil,
		{Namespace: "blue", Pod: "p"}:        nil,
	} {
		if got, err := (searcher{cluster: r.cluster}).complete(t.Context(), partial); err != nil || !slices.Equal(got, want) {
			t.Errorf("%+v gives %v, %v; want %v", partial, got, err, want)
		}
	}
}
