package memory

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

type object interface {
	comparable
	metav1.Object
}

// table stores the objects of one kind, and tells the watches of each change. The cluster's lock guards it.
type table[T object] struct {
	cluster *Cluster
	objects map[string]T
	watches orderedSet[*watch[T]]
}

func newTable[T object](cluster *Cluster) *table[T] {
	return &table[T]{cluster: cluster, objects: map[string]T{}}
}

// put takes the object over.
func (t *table[T]) put(next T) {
	t.cluster.stamp(next)
	key := keyOf(next)
	t.objects[key] = next
	t.publish(key, next)
}

func (t *table[T]) remove(key string) {
	if _, stored := t.objects[key]; stored {
		var none T
		delete(t.objects, key)
		t.cluster.saveSoon()
		t.publish(key, none)
	}
}

func (t *table[T]) publish(key string, next T) {
	for w := range t.watches.backward() {
		w.backlog = append(w.backlog, change[T]{key, next})
		select {
		case w.wake <- struct{}{}:
		default:
		}
	}
}
