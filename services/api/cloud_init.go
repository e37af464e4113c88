package api

import (
	"context"

	"google.golang.org/protobuf/proto"

	"github.com/drover-project/drover/internal/group"
	"github.com/drover-project/drover/internal/rules/admission"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

// checkCloudInit looks only at a template that changes, so that a longer join stands in the way of no other edit.
// Sealed is the template as it goes into the log, and g is nil for a new group.
func (s *server) checkCloudInit(ctx context.Context, rules admission.Cluster, g *group.Group, written, sealed *v1.NodeTemplate) (admission.Problems, error) {
	if rules.Traits.MaxCloudInitBytes == 0 || g != nil && proto.Equal(sealed, g.Spec.GetTemplate()) {
		return nil, nil
	}
	userData := written.GetCloudInitUserData()
	if userData == placeholder {
		var err error
		if userData, err = s.Secrets.Get(ctx, g.ID, sealed.GetCloudInitUserData()); err != nil {
			return nil, err
		}
	}
	return rules.CheckCloudInit(sealed, userData), nil
}
