package informer

import (
	"cmp"
	"slices"
	"testing"
)

func TestAfterFirstList(t *testing.T) {
	var got []string
	handler := AfterFirstList(OnChange(func(before, after *string) { got = append(got, *cmp.Or(after, before)) }))
	handler.OnAdd(new("listed"), true)
	handler.OnAdd(new("added"), false)
	handler.OnUpdate(new("listed"), new("updated"))
	handler.OnDelete(new("deleted"))
	if want := []string{"added", "updated", "deleted"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
