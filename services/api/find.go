package api

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	"connectrpc.com/connect"

	"github.com/drover-project/drover/internal/engine/admit"
	"github.com/drover-project/drover/internal/engine/view"
	"github.com/drover-project/drover/internal/group"
	"github.com/drover-project/drover/internal/rules/admission"
)

// clusterNames returns the clusters that the caller may use.
func (s *server) clusterNames(ctx context.Context) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(s.Clusters)), func(name string) bool { return !callerOf(ctx).MayUse(name) })
}

// cluster returns the cluster of that name, or the default one for "". It also checks that the caller's token is for that
// cluster. Every call comes through here, directly or through byIDIncludingDeleted.
func (s *server) cluster(ctx context.Context, name string) (Cluster, error) {
	name = cmp.Or(name, s.Config.GetDefaultCluster())
	cluster, found := s.Clusters[name]
	switch caller := callerOf(ctx); {
	case name == "":
		return Cluster{}, errorf(connect.CodeInvalidArgument, "no cluster is named, and none is the default; use one of %s", strings.Join(s.clusterNames(ctx), ", "))
	case !caller.MayUse(name):
		return Cluster{}, errorf(connect.CodePermissionDenied, "the token %s is not for that cluster, but for %s", caller.Name, strings.Join(caller.Clusters, ", "))
	case !found:
		return Cluster{}, errorf(connect.CodeNotFound, "there is no cluster %.80q; use one of %s", name, strings.Join(s.clusterNames(ctx), ", "))
	}
	return cluster, nil
}

func (s *server) rulesOf(ctx context.Context, c Cluster) admission.Cluster {
	return admit.Rules(c.Config, s.Catalogs.Of(c.Config), c.Traits, c.Join, func() (string, error) {
		reached, err := s.kubeOf(ctx, c.Config.GetName())
		if err != nil {
			return "", err
		}
		return reached.Version(ctx)
	})
}

// byIDIncludingDeleted finds a group, even one that is deleted.
func (s *server) byIDIncludingDeleted(ctx context.Context, id string) (*view.Entry, error) {
	if id == "" {
		return nil, errorf(connect.CodeInvalidArgument, "the group's id is required; GetByName returns it")
	}
	entry := s.View.Get(id)
	if entry == nil {
		return nil, errorf(connect.CodeNotFound, "no node group has the id %.80q", id)
	}
	if _, err := s.cluster(ctx, entry.Cluster); err != nil {
		return nil, err
	}
	if entry.Group == nil {
		return nil, errStopped(entry)
	}
	return entry, nil
}

func (s *server) byID(ctx context.Context, id string) (*view.Entry, error) {
	entry, err := s.byIDIncludingDeleted(ctx, id)
	if err == nil && entry.Group.Deleted {
		return nil, errDeleted(entry.Group)
	}
	return entry, err
}

func errDeleted(g *group.Group) error {
	return errorf(connect.CodeNotFound, "node group %s (%s) is deleted", g.Name, g.ID)
}

func (s *server) resolveName(cluster, name string) (current, lastDeleted *view.Entry) {
	return s.View.Named(s.Config.GetInstallation(), cluster, name)
}

func (s *server) byName(ctx context.Context, parentID, name string, orDeleted bool) (*view.Entry, error) {
	cluster, err := s.cluster(ctx, parentID)
	if err != nil {
		return nil, err
	}
	switch current, last := s.resolveName(cluster.Config.GetName(), name); {
	case current.Group != nil:
		return current, nil
	case current.Broken != nil:
		return nil, errStopped(current)
	case orDeleted && last != nil:
		return last, nil
	default:
		return nil, errorf(connect.CodeNotFound, "cluster %s has no node group %.80q; `drover get` lists its groups", current.Cluster, name)
	}
}

// byNode finds the group that has, or had, a node of this name.
func (s *server) byNode(ctx context.Context, parentID, name string) (*view.Entry, error) {
	cluster, err := s.cluster(ctx, parentID)
	if err != nil {
		return nil, err
	}
	entry := s.View.WithNode(cluster.Config.GetName(), name)
	if entry == nil {
		return nil, errNoSuchNode(cluster.Config.GetName(), name)
	}
	return entry, nil
}

func errNoSuchNode(cluster, name string) error {
	return errorf(connect.CodeNotFound, "no group in cluster %s has a node %.80q; `drover nodes GROUP` lists a group's nodes", cluster, name)
}

func (s *server) live(cluster string) []*view.Entry { return s.View.Live(cluster) }

func sortedByName(entries []*view.Entry) []*view.Entry {
	return slices.SortedStableFunc(slices.Values(entries), func(a, b *view.Entry) int { return strings.Compare(a.Group.Name, b.Group.Name) })
}

func errStopped(entry *view.Entry) error {
	return errorf(connect.CodeDataLoss, "node group %s is stopped: %v", entry.ID, entry.Broken)
}
