package provisioner

import (
	"cmp"
	"context"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/drover-project/drover/internal/group"
	"github.com/drover-project/drover/internal/kube"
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
	if id := revision.GetResolved().GetCloudInitUserData(); id != "" {
		request.UserData, err = p.Secrets.Get(ctx, g.ID, id)
	}
	return request, err
}
