package api

import (
	"context"
	"errors"

	"connectrpc.com/connect"

	"github.com/drover-project/drover/internal/admission"
	"github.com/drover-project/drover/internal/group"
	"github.com/drover-project/drover/internal/view"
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
	rules := cluster.rules(ctx)
	return s.commit(ctx, change{
		locate: s.locateName(cluster, metadata.GetName()),
		decide: func(entry *view.Entry) (proposal, error) {
			if g := entry.Group; g != nil {
				return proposal{}, failure(connect.CodeAlreadyExists, "cluster %s has a node group %s already (%s); update it, or choose another name", g.Cluster, g.Name, g.ID)
			}
			return s.declare(ctx, rules, entry, metadata, request.GetSpec())
		},
	})
}

func (s *server) locateName(cluster Cluster, name string) func() (*view.Entry, error) {
	return func() (*view.Entry, error) {
		entry, _ := s.slot(cluster.Config.GetName(), name)
		return entry, nil
	}
}

// declare proposes what gives the entry's group, which may not exist yet, these labels and this whole spec.
func (s *server) declare(ctx context.Context, rules admission.Cluster, entry *view.Entry, metadata *v1.ResourceMetadata, spec *v1.NodeGroupSpec) (proposal, error) {
	var problems admission.Problems
	spec, secret, err := s.sealUserData(ctx, entry.Group, spec, &problems)
	if err != nil {
		return proposal{}, err
	}
	var proposed proposal
	if entry.Group != nil {
		proposed, err = proposeUpdate(rules.Update(entry.Group, metadata.GetLabels(), spec))
	} else {
		var created *v1.NodeGroupCreated
		if created, err = rules.Create(entry.ID, metadata.GetName(), metadata.GetLabels(), spec); err == nil {
			proposed.event = group.NewEvent("", created)
		}
	}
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
	return failure(connect.CodeAborted, "%s is at resource version %d, and this change was made from %d; read it again, or leave out metadata.resource_version",
		g.Name, g.ResourceVersion, sent)
}
