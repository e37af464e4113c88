package plan

import (
	"cmp"
	"container/heap"
	"time"
)

// timeline holds what is yet to happen: the earliest first, and among equals what was added first.
type timeline struct {
	entries
	added int
}

type entry struct {
	at    time.Time
	order int
	do    func()
}

func (a *timeline) add(at time.Time, do func()) {
	a.added++
	heap.Push(&a.entries, entry{at, a.added, do})
}

// next returns the zero time if nothing is left.
func (a *timeline) next() time.Time {
	if len(a.entries) == 0 {
		return time.Time{}
	}
	return a.entries[0].at
}

func (a *timeline) due(now time.Time) bool { return len(a.entries) > 0 && !a.next().After(now) }

func (a *timeline) take() func() { return heap.Pop(&a.entries).(entry).do }

type entries []entry

func (e entries) Len() int      { return len(e) }
func (e entries) Swap(i, j int) { e[i], e[j] = e[j], e[i] }
func (e *entries) Push(x any)   { *e = append(*e, x.(entry)) }

func (e entries) Less(i, j int) bool {
	return cmp.Or(e[i].at.Compare(e[j].at), e[i].order-e[j].order) < 0
}

func (e *entries) Pop() any {
	last := (*e)[len(*e)-1]
	*e = (*e)[:len(*e)-1]
	return last
}
