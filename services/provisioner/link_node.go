package provisioner

import (
	"context"
	"fmt"

	"github.com/drover-project/drover/internal/engine/loop"
	"github.com/drover-project/drover/internal/group"
)

// linkNode has the provider give a new Node its provider ID. It asks again after each list, since the ID may come late.
func (p *provisioner) linkNode(s *loop.Step, n *group.Node, listed groupMachines) {
	node := p.nodeOf(n)
	if node == nil || node.Spec.ProviderID != "" || n.Adopted() {
		return
	}
	key, version := loop.Key{Action: "set the Node's provider ID", Subject: n.Name}, fmt.Sprint(node.UID, listed.version())
	notReleased := loop.IfNode(n, func(latest *group.Node) bool { return !latest.Released })
	loop.Do(s, key, version, notReleased, func(ctx context.Context) error { return p.machines.LinkNode(ctx, n.Name) })
}
