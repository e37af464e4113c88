package memory

import (
	"container/list"
	"iter"
	"maps"
	"slices"

	"github.com/drover-project/drover/internal/rules/minheap"
)

// orderedSet keeps items in the order in which they were added. Its zero value is empty.
type orderedSet[T comparable] struct {
	order    list.List
	elements map[T]*list.Element
}

func (s *orderedSet[T]) len() int { return len(s.elements) }

func (s *orderedSet[T]) add(item T) {
	if s.elements == nil {
		s.elements = map[T]*list.Element{}
	}
	if s.elements[item] == nil {
		s.elements[item] = s.order.PushBack(item)
	}
}

func (s *orderedSet[T]) remove(item T) {
	if element := s.elements[item]; element != nil {
		s.order.Remove(element)
		delete(s.elements, item)
	}
}

// count adds the item if delta is positive, and removes it otherwise.
func (s *orderedSet[T]) count(item T, delta int) {
	if delta > 0 {
		s.add(item)
	} else {
		s.remove(item)
	}
}

func (s *orderedSet[T]) first() T { return s.order.Front().Value.(T) }
func (s *orderedSet[T]) last() T  { return s.order.Back().Value.(T) }

func (s *orderedSet[T]) take() T {
	item := s.first()
	s.remove(item)
	return item
}

// items returns a copy, so the set may change while the caller goes through it.
func (s *orderedSet[T]) items() []T {
	items := make([]T, 0, s.len())
	for element := s.order.Front(); element != nil; element = element.Next() {
		items = append(items, element.Value.(T))
	}
	return items
}

func (s *orderedSet[T]) backward() iter.Seq[T] {
	return func(yield func(T) bool) {
		for element := s.order.Back(); element != nil; element = element.Prev() {
			if !yield(element.Value.(T)) {
				return
			}
		}
	}
}

// ranking is a priority queue in which a key's rank can change.
type ranking[K comparable, R any] struct {
	entries minheap.Heap[*ranked[K, R]]
	byKey   map[K]*ranked[K, R]
}

type ranked[K comparable, R any] struct {
	key      K
	rank     R
	position int
}

func newRanking[K comparable, R any](compare func(a, b R) int) *ranking[K, R] {
	return &ranking[K, R]{byKey: map[K]*ranked[K, R]{}, entries: minheap.Heap[*ranked[K, R]]{
		Compare: func(a, b *ranked[K, R]) int { return compare(a.rank, b.rank) },
		Moved:   func(entry *ranked[K, R], position int) { entry.position = position },
	}}
}

// best returns the entry with the lowest rank, or nil if there is none.
func (r *ranking[K, R]) best() *ranked[K, R] {
	if len(r.entries.Items) == 0 {
		return nil
	}
	return r.entries.Items[0]
}

func (r *ranking[K, R]) set(key K, rank R) {
	if entry := r.byKey[key]; entry != nil {
		entry.rank = rank
		r.entries.Fix(entry.position)
		return
	}
	r.byKey[key] = &ranked[K, R]{key: key, rank: rank}
	r.entries.Add(r.byKey[key])
}

func (r *ranking[K, R]) remove(key K) {
	if entry := r.byKey[key]; entry != nil {
		r.entries.Take(entry.position)
		delete(r.byKey, key)
	}
}

// addCount adds to a count, and forgets a key whose count is zero.
func addCount[K comparable](counts map[K]int, key K, delta int) {
	if counts[key] += delta; counts[key] == 0 {
		delete(counts, key)
	}
}

func sortedValues[V any](byKey map[string]V) []V {
	values := make([]V, 0, len(byKey))
	for _, key := range slices.Sorted(maps.Keys(byKey)) {
		values = append(values, byKey[key])
	}
	return values
}
