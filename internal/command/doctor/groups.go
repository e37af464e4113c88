package doctor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/drover-project/drover/internal/engine/keeper"
	"github.com/drover-project/drover/internal/engine/preflight"
	configv1 "github.com/drover-project/drover/internal/gen/config/v1"
	"github.com/drover-project/drover/internal/group"
	"github.com/drover-project/drover/internal/kube"
	"github.com/drover-project/drover/internal/store/checkpoint"
	"github.com/drover-project/drover/internal/store/eventlog"
	"github.com/drover-project/drover/pkg/provider"
	"github.com/drover-project/drover/services"
)

const (
	shownNames = 5
	// markTimeout is short, since the cluster's own check says later why it doesn't answer.
	markTimeout = 5 * time.Second
)

func kubeOptions(config *configv1.Cluster) kube.Options {
	return kube.Options{Kubeconfig: config.GetKubeconfig(), Context: config.GetContext(), UserAgent: "drover-doctor"}
}

// readMarks comes before the log is opened, so that the log has whatever was marked.
func (d *doctor) readMarks(ctx context.Context) {
	d.marks = map[string]kube.LogMark{}
	if !services.AnyUses(d.services, services.LogMark) {
		return
	}
	for _, config := range d.config.GetClusters() {
		ctx, cancel := context.WithTimeout(ctx, markTimeout)
		if cluster, err := kube.Connect(kubeOptions(config)); err == nil {
			d.marks[config.GetName()], _ = cluster.ReadLogMark(ctx, kube.LogMarkName(d.config.GetInstallation(), config.GetName()))
		}
		cancel()
	}
}

// checkGroups folds the log as a service would, and compares it with the clusters' marks.
func (d *doctor) checkGroups(ctx context.Context, js jetstream.JetStream, log *eventlog.Log) {
	d.checkWithin(ctx, copiesTimeout, "groups", func(ctx context.Context) (string, error) {
		store := checkpoint.New(js, log.ID(), 0)
		v, err := keeper.Read(ctx, log, store)
		if err == nil {
			_, err = store.Base(ctx, v.Extent())
		}
		if err != nil {
			return "", err
		}
		d.view = v
		var held []string
		count := 0
		for _, config := range d.config.GetClusters() {
			name := config.GetName()
			if err := preflight.CheckMark(ctx, v, d.marks[name]); errors.Is(err, preflight.ErrLogWentBack) && d.marks[name].LogID == log.ID() {
				return "", fmt.Errorf("for cluster %s, %w; the provisioner puts its groups on hold, unless you `drover restore` a later backup", name, err)
			}
			for _, g := range preflight.LiveGroups(v, name) {
				if count++; g.OnHold() {
					held = append(held, g.Name)
				}
			}
		}
		if len(held) > 0 {
			return "", warn("the log lacks a part of the history of %s; `drover describe` says how to end the hold", group.SomeOf(held, len(held), shownNames))
		}
		return "the log has " + group.Plural(count, "group"), nil
	})
}

// checkIdentity compares a cluster's UID with the log's.
func (d *doctor) checkIdentity(ctx context.Context, subject string, cluster kube.Cluster, config *configv1.Cluster) bool {
	return d.check(ctx, subject+", identity", func(ctx context.Context) (string, error) {
		uid, err := cluster.UID(ctx)
		if err == nil && d.view != nil {
			err = cmp.Or(preflight.CheckCluster(ctx, d.view, config.GetName(), uid, cluster), d.checkDeleted(config.GetName(), uid))
		}
		return "its UID is " + uid, err
	})
}

func (d *doctor) checkDeleted(cluster, uid string) error {
	count := len(preflight.DeletedElsewhere(d.view, cluster, uid))
	if count == 0 {
		return nil
	}
	return warn("the log has %s in another cluster, where no stray machine is swept; correct the kubeconfig or, if the cluster was "+
		"rebuilt, run `drover cluster accept %s --cluster %s`", group.Plural(count, "deleted group"), uid, cluster)
}

// checkClocks reports skew, which changes nothing that Drover does, and may trouble other programs.
func (d *doctor) checkClocks(ctx context.Context, subject string, cluster kube.Cluster) {
	if d.view == nil {
		return
	}
	d.check(ctx, subject+", clocks", func(ctx context.Context) (string, error) {
		var problems, ahead []string
		if err := cluster.EachNode(ctx, func(node *corev1.Node) {
			if kube.LastReport(node).Sub(d.view.Now()) > group.TolerableSkew {
				ahead = append(ahead, node.Name)
			}
		}); err != nil {
			return "", warn("the Nodes can't be listed: %v", err)
		}
		if skew := kube.ClockAhead(cluster, d.view.Now()); skew.Abs() > group.TolerableSkew {
			problems = append(problems, "the API server's is "+aheadOrBehind(skew)+" the log's")
		}
		if slices.Sort(ahead); len(ahead) > 0 {
			problems = append(problems, "the Ready condition has a time in the future on "+group.SomeOf(ahead, len(ahead), shownNames))
		}
		if len(problems) > 0 {
			return "", warn("%s; Drover goes by the log's clock, but check their time service", strings.Join(problems, ", and "))
		}
		return "the API server's agrees with the log's, and no Node's is ahead", nil
	})
}

// checkListed compares a provider's machines with those that the log says are in service. A list may lag, so only the lack
// of all is a failure.
func (d *doctor) checkListed(cluster string, machines []provider.Machine) error {
	if d.view == nil {
		return nil
	}
	listed, expected := sets.New[string](), sets.New[string]()
	for _, machine := range machines {
		listed.Insert(machine.Name)
	}
	for _, g := range preflight.LiveGroups(d.view, cluster) {
		for _, n := range g.Nodes {
			if n.Available() && n.Restartable() && !g.OnHold() {
				expected.Insert(n.Name)
			}
		}
	}
	lacking := sets.List(expected.Difference(listed))
	if len(lacking) == 0 {
		return nil
	}
	problem := fmt.Sprintf("it lists no machine for %s; check its project, region and credentials", group.SomeOf(lacking, len(lacking), shownNames))
	if len(lacking) < expected.Len() {
		return warn("%s", problem)
	}
	return errors.New(problem)
}
