package backup

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/drover-project/drover/internal/group"
	"github.com/drover-project/drover/internal/store/eventlog"
	"github.com/drover-project/drover/internal/store/secrets"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

// Contents is what a backup holds. It grows with the groups, and not with their history.
type Contents struct {
	// Time is when the backup was started.
	Time    time.Time
	Commits uint64

	groups map[string]*folded
	// secrets says for each name why it can't be decrypted, if that was tried and failed.
	secrets map[string]error
}

type folded struct {
	cluster, id string
	commits     uint64
	// state is that before the commit which broken is about. It is nil if that was the first.
	state  *group.Group
	broken error
}

func newContents(at time.Time) *Contents {
	return &Contents{Time: at, groups: map[string]*folded{}, secrets: map[string]error{}}
}

// fold keeps a commit that can't be folded from stopping more than its group, as the services do.
func (c *Contents) fold(m eventlog.Message) error {
	if c.Commits++; m.Format() > group.Format {
		return fmt.Errorf("commit %d is in format %d, and this release reads format %d; use a newer release", c.Commits, m.Format(), group.Format)
	}
	g := c.groups[m.GroupID]
	if g == nil {
		g = &folded{cluster: m.Cluster, id: m.GroupID}
		c.groups[m.GroupID] = g
	}
	if g.commits++; g.broken != nil {
		return nil
	}
	commit := &v1.Commit{}
	if g.broken = proto.Unmarshal(m.Data, commit); g.broken == nil {
		var next *group.Group
		next, g.broken = group.Fold(g.state, commit)
		g.state = cmp.Or(next, g.state)
	}
	return nil
}

// live returns the groups that are not deleted, by cluster and name.
func (c *Contents) live() []*folded {
	groups := slices.DeleteFunc(slices.Collect(maps.Values(c.groups)), func(g *folded) bool { return g.state != nil && g.state.Deleted })
	slices.SortFunc(groups, func(a, b *folded) int {
		return cmp.Or(strings.Compare(a.cluster, b.cluster), strings.Compare(a.name(), b.name()))
	})
	return groups
}

func (g *folded) name() string {
	if g.state == nil {
		return g.id
	}
	return g.state.Name
}

// Groups returns the groups that are not deleted, by cluster and name.
func (c *Contents) Groups() (groups []*group.Group) {
	for _, g := range c.live() {
		if g.state != nil {
			groups = append(groups, g.state)
		}
	}
	return groups
}

// Secrets returns how many texts of user data there are.
func (c *Contents) Secrets() int { return len(c.secrets) }

// secretOf returns the name of a revision's user data, or "".
func secretOf(g *group.Group, revision *group.Revision) string {
	if id := revision.GetResolved().GetCloudInitUserData(); id != "" {
		return secrets.Name(g.ID, id)
	}
	return ""
}

// secretFaults names each revision whose user data is missing or can't be decrypted.
func (c *Contents) secretFaults() (faults []string) {
	for _, g := range c.Groups() {
		for _, revision := range g.Revisions {
			name := secretOf(g, &revision)
			fault, found := c.secrets[name]
			if !found {
				fault = secrets.ErrMissing
			}
			if name != "" && fault != nil {
				faults = append(faults, fmt.Sprintf("revision %d of %s can make no machine without its user data: %v", revision.Number, g.Name, fault))
			}
		}
	}
	return faults
}

// Warnings names what is amiss in the data itself.
func (c *Contents) Warnings() []string {
	warnings := c.secretFaults()
	for _, g := range c.live() {
		if g.broken != nil {
			warnings = append(warnings, fmt.Sprintf("group %s is stopped, because this release can't fold one of its commits: %v", g.name(), g.broken))
		}
	}
	return warnings
}

// Hold returns the commit that puts a group on hold, after the one of this version.
func Hold(cluster, groupID string, version uint64, backupTime, now time.Time) *v1.Commit {
	return &v1.Commit{
		Format: group.Format, Cluster: cluster, GroupId: groupID, Version: version + 1, Time: timestamppb.New(now),
		// It is also the id of an operation, from which the api reads the group's.
		Id:     "op-" + strings.TrimPrefix(groupID, group.IDPrefix) + "-" + strings.ToLower(rand.Text()),
		Author: &v1.Commit_Service{Service: "restore"},
		Events: []*v1.Event{group.NewEvent("", &v1.NodeGroupRestored{BackupTime: timestamppb.New(backupTime)})},
	}
}
