package view

import (
	"maps"
	"slices"

	"google.golang.org/protobuf/proto"
	"k8s.io/apimachinery/pkg/util/runtime"

	checkpointv1 "github.com/drover-project/drover/internal/gen/checkpoint/v1"
)

// store keeps an entry, or the tombstone of a deleted group. It needs the lock.
func (v *View) store(entry *Entry) {
	delete(v.tombstones, entry.ID)
	if g := entry.Group; g == nil || !g.Deleted || entry.Broken != nil {
		v.entries[entry.ID] = entry
		return
	}
	tombstone := entry.Group.Tombstone()
	entry = &Entry{Cluster: entry.Cluster, ID: entry.ID, Group: tombstone, Sequence: entry.Sequence, Resource: tombstone.Resource}
	if len(tombstone.Strays) > 0 {
		v.entries[entry.ID] = entry
		return
	}
	// As a message it takes a fifth of the memory.
	delete(v.entries, entry.ID)
	v.tombstones[entry.ID] = entry.encode()
}

// lookUp needs the lock.
func (v *View) lookUp(id string) *Entry {
	data, deleted := v.tombstones[id]
	if !deleted {
		return v.entries[id]
	}
	saved := &checkpointv1.Entry{}
	runtime.Must(proto.Unmarshal(data, saved))
	entry, err := entryFrom(saved)
	runtime.Must(err)
	return entry
}

// IsDeleted is a cheap way to ask whether a group is deleted, and has no strays.
func (v *View) IsDeleted(id string) bool {
	v.mu.RLock()
	defer v.mu.RUnlock()
	_, deleted := v.tombstones[id]
	return deleted
}

// IDs returns the id of every group that the log has had, in order.
func (v *View) IDs() []string {
	v.mu.RLock()
	defer v.mu.RUnlock()
	ids := slices.AppendSeq(slices.Collect(maps.Keys(v.entries)), maps.Keys(v.tombstones))
	slices.Sort(ids)
	return ids
}
