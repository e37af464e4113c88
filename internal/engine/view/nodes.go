package view

import (
	"cmp"
	"strings"
	"time"

	"github.com/drover-project/drover/internal/group"
)

type nodePrefix struct{ cluster, prefix string }

// WithNodePrefix returns the entry of the group whose nodes' names start so, or nil.
func (v *View) WithNodePrefix(cluster, prefix string) *Entry {
	v.mu.RLock()
	defer v.mu.RUnlock()
	return v.lookUp(v.idsByNode[nodePrefix{cluster, prefix}])
}

// WithNode returns the entry of the group that has or had a node of this name, or that such a node would belong to.
// It returns nil if there is none.
func (v *View) WithNode(cluster, name string) *Entry {
	v.mu.RLock()
	defer v.mu.RUnlock()
	var former *Entry
	for _, id := range v.idsByAdopted[nodePrefix{cluster, name}] {
		entry := v.lookUp(id)
		if entry.Group.Node(name) != nil {
			return entry
		}
		if former == nil || changedAt(entry.Group).After(changedAt(former.Group)) {
			former = entry
		}
	}
	return cmp.Or(former, v.lookUp(v.idsByNode[nodePrefix{cluster, name[:max(0, strings.LastIndexByte(name, '-'))]}]))
}

// changedAt is when a user last changed a group or, since its tombstone doesn't say that, when it was deleted.
func changedAt(g *group.Group) time.Time { return cmp.Or(g.UpdatedAt, g.LastCommitAt) }

// MemberOf returns the group that has a node of this name now, or nil.
func (v *View) MemberOf(cluster, name string) *group.Group {
	if entry := v.WithNode(cluster, name); entry != nil && entry.Group.Node(name) != nil {
		return entry.Group
	}
	return nil
}

// indexNodes needs the lock, and comes before the entry is stored.
func (v *View) indexNodes(entry *Entry) {
	if entry.Group == nil {
		return
	}
	v.idsByNode[nodePrefix{entry.Cluster, entry.Group.NodePrefix}] = entry.ID
	indexed := 0
	if before := v.lookUp(entry.ID); before != nil && before.Group != nil {
		indexed = len(before.Group.Adoption.Names)
	}
	for _, name := range entry.Group.Adoption.Names[indexed:] {
		key := nodePrefix{entry.Cluster, name}
		v.idsByAdopted[key] = append(v.idsByAdopted[key], entry.ID)
	}
}
