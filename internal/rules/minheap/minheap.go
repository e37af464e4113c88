// Package minheap gives container/heap a type parameter.
package minheap

import "container/heap"

// Heap keeps its least item first.
type Heap[T any] struct {
	Items   []T
	Compare func(a, b T) int
	// Moved, if set, is told each new index of an item, and -1 when the item leaves.
	Moved func(item T, index int)
}

// Init orders Items that were set directly.
func (h *Heap[T]) Init() { heap.Init(adapter[T]{h}) }

// Add adds an item.
func (h *Heap[T]) Add(item T) { heap.Push(adapter[T]{h}, item) }

// Take removes and returns the item at an index.
func (h *Heap[T]) Take(index int) T { return heap.Remove(adapter[T]{h}, index).(T) }

// Fix restores the order after the item at an index has changed.
func (h *Heap[T]) Fix(index int) { heap.Fix(adapter[T]{h}, index) }

type adapter[T any] struct{ *Heap[T] }

func (a adapter[T]) Len() int           { return len(a.Items) }
func (a adapter[T]) Less(i, j int) bool { return a.Compare(a.Items[i], a.Items[j]) < 0 }

func (a adapter[T]) Swap(i, j int) {
	if a.Items[i], a.Items[j] = a.Items[j], a.Items[i]; a.Moved != nil {
		a.Moved(a.Items[i], i)
		a.Moved(a.Items[j], j)
	}
}

func (a adapter[T]) Push(item any) {
	if a.Items = append(a.Items, item.(T)); a.Moved != nil {
		a.Moved(item.(T), len(a.Items)-1)
	}
}

func (a adapter[T]) Pop() any {
	item := a.Items[len(a.Items)-1]
	clear(a.Items[len(a.Items)-1:])
	if a.Items = a.Items[:len(a.Items)-1]; a.Moved != nil {
		a.Moved(item, -1)
	}
	return item
}
