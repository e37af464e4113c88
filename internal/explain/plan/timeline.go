package plan

import (
	"cmp"
	"time"

	"github.com/drover-project/drover/internal/rules/minheap"
)

// timeline holds what is yet to happen: the earliest first, and among equals what was added first.
type timeline struct {
	entries minheap.Heap[entry]
	added   int
}

type entry struct {
	at    time.Time
	order int
	do    func()
}

func newTimeline() timeline {
	return timeline{entries: minheap.Heap[entry]{Compare: func(a, b entry) int { return cmp.Or(a.at.Compare(b.at), a.order-b.order) }}}
}

func (a *timeline) add(at time.Time, do func()) {
	a.added++
	a.entries.Add(entry{at, a.added, do})
}

// next returns the zero time if nothing is left.
func (a *timeline) next() time.Time {
	if len(a.entries.Items) == 0 {
		return time.Time{}
	}
	return a.entries.Items[0].at
}

func (a *timeline) due(now time.Time) bool { return len(a.entries.Items) > 0 && !a.next().After(now) }

func (a *timeline) take() func() { return a.entries.Take(0).do }
