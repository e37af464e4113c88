package api

import (
	"context"
	"strings"

	"connectrpc.com/connect"
	"google.golang.org/protobuf/proto"

	"github.com/drover-project/drover/internal/engine/admit"
	"github.com/drover-project/drover/internal/engine/view"
	"github.com/drover-project/drover/internal/group"
	"github.com/drover-project/drover/internal/rules/admission"
	v1 "github.com/drover-project/drover/pkg/api/v1"
	"github.com/drover-project/drover/services/api/resetmask"
)

const resetMaskHeader = "X-ResetMask"

func (s *server) Update(ctx context.Context, request *v1.UpdateNodeGroupRequest) (*v1.Operation, error) {
	return s.update(ctx, request, false)
}

// updateForNebius keeps the fields that only Drover has. A Nebius SDK doesn't know them, so it can't mean to clear them.
func (s *server) updateForNebius(ctx context.Context, request *v1.UpdateNodeGroupRequest) (*v1.Operation, error) {
	return s.update(ctx, request, true)
}

func (s *server) update(ctx context.Context, request *v1.UpdateNodeGroupRequest, keepDroverFields bool) (*v1.Operation, error) {
	call, _ := connect.CallInfoForHandlerContext(ctx)
	mask, err := resetmask.Parse(strings.Join(call.RequestHeader().Values(resetMaskHeader), ","))
	if err != nil {
		return nil, errorf(connect.CodeInvalidArgument, "%s: %w", resetMaskHeader, err)
	}
	if keepDroverFields {
		mask = mask.KeepingDroverFields()
	}
	sent := request.GetMetadata()
	return s.commitByID(ctx, sent.GetId(), func(g *group.Group) (proposal, error) {
		problems := admission.ValidateSize(request.GetSpec())
		if name := sent.GetName(); name != "" && name != g.Name {
			problems.Add("metadata.name", "a group can't be renamed; keep %s, or make another group", g.Name)
		}
		if cluster := sent.GetParentId(); cluster != "" && cluster != g.Cluster {
			problems.Add("metadata.parent_id", "a group can't move to another cluster; keep %s, or make another group", g.Cluster)
		}
		if len(problems) > 0 {
			return proposal{}, problems
		}
		if err := checkVersion(g, sent.GetResourceVersion()); err != nil {
			return proposal{}, err
		}
		merged := proto.CloneOf(&v1.UpdateNodeGroupRequest{Metadata: &v1.ResourceMetadata{Labels: g.Labels}, Spec: g.Spec})
		admission.RedactUserData(merged.GetSpec().GetTemplate())
		resetmask.Merge(merged, request, mask)
		declared := admit.Declaration{Name: g.Name, Labels: merged.GetMetadata().GetLabels(), Spec: merged.GetSpec()}
		return s.admitter.Propose(ctx, s.rulesOf(ctx, s.Clusters[g.Cluster]), &view.Entry{Cluster: g.Cluster, ID: g.ID, Group: g}, declared)
	})
}
