package provisioner

import (
	"cmp"
	"context"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/drover-project/drover/internal/group"
	"github.com/drover-project/drover/internal/kube"
	v1 "github.com/drover-project/drover/pkg/api/v1"
	"github.com/drover-project/drover/pkg/provider"
)

// request depends only on what was fixed when the node was requested, so that every repeat asks for the same machine.
// The project is the exception: a machine that was made with an earlier one is corrected when it joins.
func (p *provisioner) request(ctx context.Context, g *group.Group, n *group.Node) (request provider.Request, err error) {
	revision := g.Revision(n.Revision).Revision
	template := proto.CloneOf(revision.GetResolved())
	template.MaxPods = cmp.Or(template.GetMaxPods(), group.DefaultMaxPods)
	template.ReadyResources = group.ReadyResources(template)
	template.CloudInitUserData = ""
	request = provider.Request{
		Name:     n.Name,
		Tags:     provider.Tags{Installation: p.Installation, Cluster: g.Cluster, GroupID: g.ID, Revision: n.Revision},
		Zone:     revision.GetZone(),
		Template: template,
		Image:    revision.GetImage(),
		Preset:   revision.GetPreset(),
		Labels:   kube.Labels(g, revision, n.Metadata),
		Taints:   slices.Concat(n.Metadata.Taints, tenancyTaints(g), template.GetStartupTaints()),
	}
	if request.UserData, err = p.userDataOf(ctx, g.ID, revision); err != nil {
		return request, err
	}
	request.Labels[labelDigest] = p.digestsOf(g.ID, revision, request.UserData)[0]
	return request, nil
}

func (p *provisioner) userDataOf(ctx context.Context, groupID string, revision *v1.Revision) (string, error) {
	if id := revision.GetResolved().GetCloudInitUserData(); id != "" {
		return p.Secrets.Get(ctx, groupID, id)
	}
	return "", nil
}
