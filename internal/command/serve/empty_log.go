package serve

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"

	"github.com/drover-project/drover/internal/group"
	"github.com/drover-project/drover/internal/kube"
	"github.com/drover-project/drover/internal/platform/retry"
)

const (
	// firstLookTimeout is how long an unreachable cluster delays the first start.
	firstLookTimeout = 10 * time.Second
	// mostDeletions bounds the search for a group's id, which depends on how often its name was deleted.
	mostDeletions = 1000
)

var errSecondLog = errors.New("it would be a second log")

// guardEmptyLog fails if the log is empty although a cluster has Nodes of this installation, as after a mistyped --data-dir
// or with a disk that isn't mounted. An unreachable cluster is checked later, in the background.
func (p *Process) guardEmptyLog(ctx context.Context, tasks *errgroup.Group) error {
	if p.guardedDir == "" || p.view.Position() > 0 {
		return nil
	}
	first, cancel := context.WithTimeout(ctx, firstLookTimeout)
	defer cancel()
	var looks sync.WaitGroup
	clusters := p.Config.GetClusters()
	results := make([]error, len(clusters))
	for i, cluster := range clusters {
		looks.Go(func() { results[i] = p.refuseOwnNodes(first, cluster.GetName()) })
	}
	looks.Wait()
	for _, err := range results {
		if errors.Is(err, errSecondLog) {
			return err
		}
	}
	for i, cluster := range clusters {
		if results[i] != nil {
			tasks.Go(func() error { return p.retryEmptyLogCheck(ctx, cluster.GetName()) })
		}
	}
	return nil
}

func (p *Process) retryEmptyLogCheck(ctx context.Context, cluster string) error {
	_, err := retry.Until(ctx, "the Nodes of cluster "+cluster, func() (any, error) {
		err := p.refuseOwnNodes(ctx, cluster)
		if errors.Is(err, errSecondLog) {
			err = retry.Permanent(err)
		}
		return nil, err
	})
	return err
}

// refuseOwnNodes fails with errSecondLog at a Node of a group that this installation made, and that the log lacks.
func (p *Process) refuseOwnNodes(ctx context.Context, cluster string) error {
	installation := p.Config.GetInstallation()
	nodeOfGroup := map[string]*corev1.Node{}
	if err := p.Kube[cluster].EachNode(ctx, func(node *corev1.Node) { nodeOfGroup[node.Labels[kube.LabelGroupID]] = node }); err != nil {
		return err
	}
	for id, node := range nodeOfGroup {
		name := node.Labels[kube.LabelGroup]
		for deletions := range mostDeletions {
			if id == group.ID(installation, cluster, name, deletions) && p.view.Get(id) == nil {
				return fmt.Errorf("the log in %s is empty, and %w: Node %s of cluster %s is in group %s of installation %q. "+
					"Give the --data-dir or the nats.url that Drover ran with, or `drover restore` a backup. If the log is lost, start once with --allow-empty-log",
					p.guardedDir, errSecondLog, node.Name, cluster, name, installation)
			}
		}
	}
	return nil
}
