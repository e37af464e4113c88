package provisioner

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/drover-project/drover/internal/group"
	"github.com/drover-project/drover/internal/kube"
	"github.com/drover-project/drover/internal/rules/kubelet"
	v1 "github.com/drover-project/drover/pkg/api/v1"
	"github.com/drover-project/drover/pkg/provider"
)

// request depends only on what was fixed when the node was requested, so that every repeat asks for the same machine.
// The project is the exception: a machine that was made with an earlier one is corrected when it joins.
func (p *provisioner) request(ctx context.Context, g *group.Group, n *group.Node) (request provider.Request, err error) {
	revision := g.MachineOf(n)
	template := proto.CloneOf(revision.GetResolved())
	template.MaxPods = cmp.Or(template.GetMaxPods(), group.DefaultMaxPods)
	template.ReadyResources = group.ReadyResources(template)
	template.CloudInitUserData = ""
	request = provider.Request{
		Name:     n.Name,
		Tags:     p.tagsOf(g, n),
		Zone:     revision.GetZone(),
		Template: template,
		Image:    revision.GetImage(),
		Preset:   revision.GetPreset(),
		Labels:   kube.Labels(g, n.Revision, n.Offering, n.Metadata),
		Taints:   slices.Concat(n.Metadata.Taints, tenancyTaints(g), template.GetStartupTaints()),
	}
	// The kubelet may not set some labels. The provisioner adds those once the Node exists, and the cordon of its hooks.
	all := len(request.Labels)
	if maps.DeleteFunc(request.Labels, func(key, _ string) bool { return !kubelet.MaySetLabel(key) }); len(request.Labels) < all || n.Hooks.BeforeReady {
		request.Taints = append(request.Taints, &v1.NodeTaint{Key: kube.LabelsPendingTaint.Key, Effect: v1.NodeTaint_NO_SCHEDULE})
	}
	if request.UserData, err = p.userDataOf(ctx, g.ID, revision); err != nil {
		return request, err
	}
	request.Labels[kube.LabelRevisionDigest] = p.digestsOf(g.ID, revision, request.UserData)[0]
	return request, nil
}

func (p *provisioner) tagsOf(g *group.Group, n *group.Node) provider.Tags {
	return provider.Tags{Installation: p.Installation, Cluster: g.Cluster, GroupID: g.ID, Revision: n.Revision}
}

func (p *provisioner) userDataOf(ctx context.Context, groupID string, revision *v1.Revision) (string, error) {
	if id := revision.GetResolved().GetCloudInitUserData(); id != "" {
		return p.Secrets.Get(ctx, groupID, id)
	}
	return "", nil
}
