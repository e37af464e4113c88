package provisioner

import (
	"context"
	"fmt"

	"github.com/drover-project/drover/internal/engine/loop"
	"github.com/drover-project/drover/internal/group"
	v1 "github.com/drover-project/drover/pkg/api/v1"
	"github.com/drover-project/drover/pkg/provider"
)

// joinOf issues the node's token. It lasts for as long as the node could still start, by the clock that judges it.
func (p *provisioner) joinOf(ctx context.Context, g *group.Group, n *group.Node) (join provider.Join, warning string, err error) {
	if p.Tokens == nil {
		return join, "", nil
	}
	if join, warning, err = p.Join(ctx); err != nil {
		return join, "", err
	}
	lifetime := p.limits.GetCallTimeout().AsDuration() + g.Strategy.StartupTimeout + g.Strategy.MinReady
	if join.Token, err = p.Tokens.IssueToken(ctx, n.Name, p.Cluster.Now().Add(lifetime)); err != nil {
		return join, "", fmt.Errorf("issue a bootstrap token: %w", err)
	}
	return join, warning, nil
}

// removeToken is for a node that has joined or never will. It reports whether the log says that the token is gone.
func (p *provisioner) removeToken(s *loop.Step, n *group.Node) bool {
	if p.Tokens == nil || n.TokenRemoved {
		return true
	}
	final := loop.Unguarded("a node that has joined, or never will, doesn't need its token again")
	removed := loop.Do(s, loop.Key{Action: "remove the bootstrap token", Subject: n.Name}, "", final, func(ctx context.Context) error {
		return p.Tokens.RemoveToken(ctx, n.Name)
	})
	if n.Stall == "" {
		reportStall(s, n, "its bootstrap token can't be removed", removed.Err)
	}
	if removed.Done {
		s.Record(n.Name, &v1.TokenRemoved{})
	}
	return false
}
