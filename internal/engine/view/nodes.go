package view

import (
	"cmp"
	"strings"

	"github.com/drover-project/drover/internal/group"
)

type nodePrefix struct{ cluster, prefix string }

// WithNodePrefix returns the entry of the group whose nodes' names start so, or nil.
func (v *View) WithNodePrefix(cluster, prefix string) *Entry {
	v.mu.RLock()
	defer v.mu.RUnlock()
	return v.entries[v.idsByNode[nodePrefix{cluster, prefix}]]
}

// WithNode returns the entry of the group that has or had a node of this name, or that such a node would belong to.
// It returns nil if there is none.
func (v *View) WithNode(cluster, name string) *Entry {
	v.mu.RLock()
	defer v.mu.RUnlock()
	var former *Entry
	for _, id := range v.idsByAdopted[nodePrefix{cluster, name}] {
		entry := v.entries[id]
		if entry.Group.Node(name) != nil {
			return entry
		}
		if former == nil || entry.Group.UpdatedAt.After(former.Group.UpdatedAt) {
			former = entry
		}
	}
	return cmp.Or(former, v.entries[v.idsByNode[nodePrefix{cluster, name[:max(0, strings.LastIndexByte(name, '-'))]}]])
}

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
	if before := v.entries[entry.ID]; before != nil && before.Group != nil {
		indexed = len(before.Group.Adoption.Names)
	}
	for _, name := range entry.Group.Adoption.Names[indexed:] {
		key := nodePrefix{entry.Cluster, name}
		v.idsByAdopted[key] = append(v.idsByAdopted[key], entry.ID)
	}
}
