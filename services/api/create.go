package api

import (
	"context"
	"errors"

	"connectrpc.com/connect"

	"github.com/drover-project/drover/internal/engine/view"
	"github.com/drover-project/drover/internal/group"
	"github.com/drover-project/drover/internal/rules/admission"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

func (s *server) Create(ctx context.Context, request *v1.CreateNodeGroupRequest) (*v1.Operation, error) {
	metadata := request.GetMetadata()
	cluster, err := s.cluster(ctx, metadata.GetParentId())
	if err != nil {
		return nil, err
	}
	if metadata.GetId() != "" {
		return nil, admission.Problems{{Field: "metadata.id", Message: "Drover assigns it; leave it out"}}
	}
	rules := s.rulesOf(ctx, cluster)
	return s.commit(ctx, change{
		locate: s.locateByName(ctx, cluster, metadata.GetName()),
		decide: func(entry *view.Entry) (proposal, error) {
			if g := entry.Group; g != nil {
				return proposal{}, errorf(connect.CodeAlreadyExists, "cluster %s has a node group %s already (%s); update it, or choose another name", g.Cluster, g.Name, g.ID)
			}
			return s.proposeCreate(ctx, rules, entry, metadata, request.GetSpec())
		},
	})
}

func (s *server) locateByName(ctx context.Context, cluster Cluster, name string) func() (*view.Entry, error) {
	return func() (*view.Entry, error) {
		entry, lastDeleted := s.resolveName(cluster.Config.GetName(), name)
		if lastDeleted == nil {
			return entry, nil
		}
		// A retry that arrives after its group was deleted must not create the group again.
		if lastDeleted, err := s.withOwnOperation(ctx, lastDeleted); err != nil || recordedOperation(ctx, lastDeleted.Group) != nil {
			return lastDeleted, err
		}
		return entry, nil
	}
}

// proposeCreate proposes a new group.
func (s *server) proposeCreate(ctx context.Context, rules admission.Cluster, entry *view.Entry, metadata *v1.ResourceMetadata, spec *v1.NodeGroupSpec) (proposal, error) {
	if err := s.checkGroupLimit(entry.Cluster, 1); err != nil {
		return proposal{}, err
	}
	return s.proposeWithUserData(ctx, rules, nil, spec, func(spec *v1.NodeGroupSpec) (proposal, error) {
		created, err := rules.Create(entry.ID, metadata.GetName(), metadata.GetLabels(), spec)
		if err != nil {
			return proposal{}, err
		}
		created.Frozen = s.isFrozen(entry.Cluster)
		return proposal{event: group.NewEvent("", created)}, nil
	})
}

// proposeSpec proposes to replace a group's labels and its whole spec.
func (s *server) proposeSpec(ctx context.Context, rules admission.Cluster, g *group.Group, labels map[string]string, spec *v1.NodeGroupSpec) (proposal, error) {
	return s.proposeWithUserData(ctx, rules, g, spec, func(spec *v1.NodeGroupSpec) (proposal, error) { return proposeUpdate(rules.Update(g, labels, spec)) })
}

// proposeWithUserData calls propose on the spec with a secret's id in place of the user data. It reports the problems of
// the user data together with those of the rest of the spec.
func (s *server) proposeWithUserData(ctx context.Context, rules admission.Cluster, g *group.Group, written *v1.NodeGroupSpec, propose func(*v1.NodeGroupSpec) (proposal, error)) (proposal, error) {
	problems := admission.ValidateSize(written)
	if len(problems) > 0 {
		return proposal{}, problems
	}
	spec, secret, err := s.extractUserData(ctx, g, written, &problems)
	if err == nil && len(problems) == 0 {
		problems, err = s.checkCloudInit(ctx, rules, g, written.GetTemplate(), spec.GetTemplate())
	}
	if err != nil {
		return proposal{}, err
	}
	proposed, err := propose(spec)
	if more, _ := errors.AsType[admission.Problems](err); len(more)+len(problems) > 0 {
		return proposal{}, append(more, problems...)
	}
	proposed.secret = secret
	return proposed, err
}

// checkVersion refuses a change that was made from an older state of the group.
func checkVersion(g *group.Group, sent int64) error {
	if sent == 0 || sent == g.ResourceVersion {
		return nil
	}
	return errorf(connect.CodeAborted, "%s is at resource version %d, and this change was made from %d; read it again, or leave out metadata.resource_version",
		g.Name, g.ResourceVersion, sent)
}
