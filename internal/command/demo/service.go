package demo

import (
	"context"
	"slices"
	"strings"
	"sync/atomic"

	"golang.org/x/sync/errgroup"
	"google.golang.org/protobuf/types/known/durationpb"
	"k8s.io/apimachinery/pkg/util/wait"

	v1 "github.com/drover-project/drover/pkg/api/v1"
)

const (
	webFile      = "groups/web.yaml"
	checkoutFile = "workloads/checkout.yaml"
)

// service is what was measured of the group that runs a service of one replica.
type service struct {
	stats
	id   string
	file *v1.NodeGroup
	// The service was looked at so many times during the rollouts, and had no ready pod at so many of them.
	checks, outages int
}

func (s *scenario) rollUnderService(ctx context.Context) error {
	s.live.Linef("6. Run a service of one replica (examples/%s) on a small group", checkoutFile)
	s.live.Linef("   (examples/%s), and upgrade that to Kubernetes 1.32", webFile)
	applied, file, err := s.create(ctx, webFile)
	if err != nil {
		return err
	}
	s.service = &service{id: applied.GetId(), file: file}
	if err := s.readUntilAtRest(ctx, s.service.id, &s.service.stats, func(*v1.EventRecord) {}); err != nil {
		return err
	}
	if err := sendManifests(ctx, s.api.Sim.ApplyManifests, checkoutFile); err != nil {
		return err
	}
	if _, err := s.waitForPods(ctx); err != nil {
		return err
	}
	return s.upgradeUnderService(ctx, "1.32")
}

func (s *scenario) rollBadImage(ctx context.Context) error {
	s.live.Linef("7. Upgrade to 1.33, on whose image the service fails to start, and give it %s", s.bootTime)
	s.service.file.GetSpec().GetStrategy().WorkloadTimeout = durationpb.New(s.bootTime)
	return s.upgradeUnderService(ctx, "1.33")
}

func (s *scenario) upgradeUnderService(ctx context.Context, version string) error {
	web := s.service
	web.file.GetSpec().Version = version
	if _, err := s.apply(ctx, web.file); err != nil {
		return err
	}
	tasks, ctx := errgroup.WithContext(ctx)
	var done atomic.Bool
	tasks.Go(func() error {
		defer done.Store(true)
		return s.readUntilAtRest(ctx, web.id, &web.stats, s.table(&web.stats))
	})
	tasks.Go(func() error {
		return wait.PollUntilContextCancel(ctx, podPoll, true, func(ctx context.Context) (bool, error) {
			pods, err := s.api.Sim.ListPods(ctx, &v1.ListPodsRequest{})
			if web.checks++; !slices.ContainsFunc(pods.GetItems(), func(pod *v1.SimPod) bool { return strings.HasPrefix(pod.GetName(), "checkout-") && pod.GetReady() }) {
				web.outages++
			}
			return done.Load(), err
		})
	})
	return tasks.Wait()
}

func (s *scenario) reportService(ctx context.Context) error {
	g, err := s.api.NodeGroups.Get(ctx, &v1.GetNodeGroupRequest{Id: s.service.id})
	if err != nil {
		return err
	}
	s.live.Linef("   One replica     down at %d of %d checks during two rollouts", s.service.outages, s.service.checks)
	s.live.Linef("   Bad image       rolled back in %.1fs, and the group runs %s", s.service.took.Seconds(), g.GetStatus().GetVersion())
	return nil
}
