package portcache

import (
	"testing"
	"unsafe"

	"pgregory.net/rapid"
)

func TestBucketIsOneCacheLine(t *testing.T) {
	if size := unsafe.Sizeof(bucket{}); size > 64 {
		t.Errorf("a bucket has %d bytes", size)
	}
}

// The index may leave a view out, but must not keep one that has been replaced.
func TestViewIndexHasOnlyCurrentViews(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var x viewIndex
		var nodes [40]*view
		generation := int64(0)
		for range 20 {
			for _, i := range rapid.SliceOfN(rapid.IntRange(0, len(nodes)-1), 0, 20).Draw(t, "changed") {
				var next *view
				if nodes[i] == nil || rapid.Bool().Draw(t, "stays") {
					generation += rapid.Int64Range(1, 100).Draw(t, "stride")
					next = &view{generation: generation}
				}
				x.replace(nodes[i], next)
				nodes[i] = next
			}
			x.update()
			surplus := 0
			for _, bucket := range x.buckets {
				if bucket.view != nil {
					surplus++
				}
			}
			for _, v := range nodes {
				if v != nil && x.find(v.generation) != nil && x.find(v.generation).view == v {
					surplus--
				}
			}
			if surplus != 0 {
				t.Fatalf("%d buckets have a view that is outdated or cannot be found", surplus)
			}
		}
	})
}

func TestViewIndexFindsNearlyEveryNodeAsTheClusterGrows(t *testing.T) {
	const nodes = 5000
	for _, stride := range []int64{1, 32, 111, 1000} {
		var x viewIndex
		for i := range int64(nodes) {
			x.replace(nil, &view{generation: (i + 1) * stride})
			x.update()
		}
		missing := 0
		for i := range int64(nodes) {
			if x.find((i+1)*stride) == nil {
				missing++
			}
		}
		if missing > nodes/100 {
			t.Errorf("with generations %d apart, %d of %d are missing", stride, missing, nodes)
		}
	}
}

// Fit may still be at work on a node when it is deleted.
func TestPrunedNodeLeavesNoView(t *testing.T) {
	r := newRig(t, "7000")
	r.fits("p: tcp")
	n := r.node("n1")
	r.removeNode("n1")
	r.Prune()
	n.buildView(r.info("n1"), true)
	r.views.update()
	if r.views.find(r.info("n1").GetGeneration()) != nil {
		t.Error("the index keeps a view that nothing will remove")
	}
}
