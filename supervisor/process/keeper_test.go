package process

import (
	"testing"

	"tend/proctable"
)

func TestKeeperForgetsAClosedTreeOfAnyRun(t *testing.T) {
	k := &Keeper{mains: map[int]*Tree{}, tagged: map[Tag]*Tree{}}
	tag := NewTag("owner", "worker")
	for run := range runMask + 1 {
		tree := &Tree{keeper: k, main: proctable.ID{PID: 100 + run}, tag: tag}
		k.register(tree)
		if k.treeTagged(tag.NextRun()) != tree {
			t.Fatalf("run %d: the tree is not found by another run's tag", run)
		}
		tree.close()
		if len(k.mains)+len(k.tagged) > 0 {
			t.Fatalf("run %d: still known: %v, %v", run, k.mains, k.tagged)
		}
		tag = tag.NextRun()
	}
}
