// Package admit turns a declared group into the event that creates or changes it. It adds to the pure rules of admission
// what needs the stores: the user data, and the cluster's other groups. The api and the controller both use it.
package admit

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/drover-project/drover/internal/engine/view"
	configv1 "github.com/drover-project/drover/internal/gen/config/v1"
	"github.com/drover-project/drover/internal/group"
	"github.com/drover-project/drover/internal/rules/admission"
	"github.com/drover-project/drover/internal/rules/catalog"
	"github.com/drover-project/drover/internal/store/secrets"
	v1 "github.com/drover-project/drover/pkg/api/v1"
	"github.com/drover-project/drover/pkg/provider"
)

// Rules returns a cluster's admission rules. They call version at most once.
func Rules(config *configv1.Cluster, offer catalog.Completed, traits provider.Traits, join provider.Join, version func() (string, error)) admission.Cluster {
	return admission.Cluster{
		Completed: offer, Defaults: config.GetDefaults(), Traits: traits, Join: join,
		ControlPlane: sync.OnceValues(func() (string, error) {
			minor, err := version()
			if err != nil {
				err = fmt.Errorf("the version of cluster %s can't be read, and the group's has to be checked against it: %w", config.GetName(), err)
			}
			return minor, err
		}),
	}
}

// Admitter proposes changes to the groups of one log.
type Admitter struct {
	View             *view.View
	Secrets          *secrets.Store
	GroupsPerCluster int
}

// Declaration is a whole group as somebody wants it. Its spec has the text of the user data.
type Declaration struct {
	Name   string
	Labels map[string]string
	Spec   *v1.NodeGroupSpec
	// NewUserData takes the user data to differ from the group's, without a comparison. The text may then be missing, and
	// the proposal is good only for a dry run.
	NewUserData bool
	// HidesUserData keeps the length of the user data out of the answer, by leaving it out of the check of the join data's size.
	HidesUserData bool
}

// Proposal is a change that has passed the rules.
type Proposal struct {
	// Event is nil if the change changes nothing.
	Event *v1.Event
	// secretID is that of user data which is new to the group.
	secretID, secretText string
}

// Propose creates the entry's group, or replaces its labels and its whole spec. It reports the problems of the user data
// together with those of the rest of the spec.
func (a Admitter) Propose(ctx context.Context, rules admission.Cluster, entry *view.Entry, declared Declaration) (Proposal, error) {
	g := entry.Group
	if g == nil {
		if err := a.CheckRoom(entry.Cluster, 1); err != nil {
			return Proposal{}, err
		}
	}
	problems := admission.ValidateSize(declared.Spec)
	if len(problems) > 0 {
		return Proposal{}, problems
	}
	spec, proposal, err := a.extractUserData(ctx, g, declared, &problems)
	if err == nil && len(problems) == 0 {
		problems, err = a.checkCloudInit(ctx, rules, g, declared, spec.GetTemplate())
	}
	if err != nil {
		return Proposal{}, err
	}
	proposal.Event, err = a.eventFor(rules, entry, declared, spec)
	if more, _ := errors.AsType[admission.Problems](err); len(more)+len(problems) > 0 {
		return Proposal{}, append(more, problems...)
	}
	return proposal, err
}

func (a Admitter) eventFor(rules admission.Cluster, entry *view.Entry, declared Declaration, spec *v1.NodeGroupSpec) (*v1.Event, error) {
	if entry.Group != nil {
		updated, err := rules.Update(entry.Group, declared.Labels, spec)
		if updated == nil {
			return nil, err
		}
		return group.NewEvent("", updated), nil
	}
	created, err := rules.Create(entry.ID, declared.Name, declared.Labels, spec)
	if err != nil {
		return nil, err
	}
	// A freeze of the cluster is in force for as long as it holds any group.
	created.Frozen = slices.ContainsFunc(a.View.Live(entry.Cluster), func(other *view.Entry) bool { return other.Group.Frozen })
	return group.NewEvent("", created), nil
}

// ClusterFullError says that a cluster has no room for more groups.
type ClusterFullError string

func (e ClusterFullError) Error() string { return string(e) }

// CheckRoom is not covered by the compare-and-swap, so concurrent creates may exceed the limit by a few.
func (a Admitter) CheckRoom(cluster string, more int) error {
	groups := len(a.View.Live(cluster)) + more
	if groups <= a.GroupsPerCluster {
		return nil
	}
	return ClusterFullError(fmt.Sprintf("cluster %s would have %d groups, and the limit is %d; delete some, or raise api.groups_per_cluster", cluster, groups, a.GroupsPerCluster))
}
