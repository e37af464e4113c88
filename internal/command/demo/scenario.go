package demo

import (
	"bytes"
	"context"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/drover-project/drover/examples"
	"github.com/drover-project/drover/internal/command/cli/screen"
	"github.com/drover-project/drover/internal/config/protofile"
	"github.com/drover-project/drover/internal/group"
	v1 "github.com/drover-project/drover/pkg/api/v1"
	"github.com/drover-project/drover/pkg/client"
)

const (
	groupFile    = "groups/gpu.yaml"
	workloadFile = "workloads/inference.yaml"
	newDrivers   = "cuda12.8"

	// The API has no watch for pods.
	podPoll = 50 * time.Millisecond
)

// scenario holds the state that the demo's steps share.
type scenario struct {
	api   *client.Client
	live  *screen.Live
	stats stats

	file  *v1.NodeGroup
	burst *burst
	// figures are the lines of the report on the first two groups, taken before the third adds its pods and machines.
	figures  []string
	service  *service
	bootTime time.Duration
}

// create applies an example's group, and also returns what the file says.
func (s *scenario) create(ctx context.Context, file string) (*v1.ApplyResult, *v1.NodeGroup, error) {
	text, err := fs.ReadFile(examples.Files, file)
	if err != nil {
		return nil, nil, err
	}
	documents, err := protofile.Read[*v1.NodeGroup](file, bytes.NewReader(text))
	if err != nil {
		return nil, nil, err
	}
	applied, err := s.apply(ctx, documents[0].Message)
	return applied, documents[0].Message, err
}

func sendManifests(ctx context.Context, send func(context.Context, *v1.ManifestsRequest) (*v1.ManifestsResponse, error), file string) error {
	text, err := fs.ReadFile(examples.Files, file)
	if err == nil {
		_, err = send(ctx, &v1.ManifestsRequest{Manifests: string(text)})
	}
	return err
}

func (s *scenario) createGroup(ctx context.Context) error {
	s.live.Linef("1. Create a group of GPU nodes (examples/%s)", groupFile)
	applied, file, err := s.create(ctx, groupFile)
	if err != nil {
		return err
	}
	s.file = file
	spec := file.GetSpec()
	g, err := s.follow(ctx, applied.GetId(), func(*v1.EventRecord) {})
	if err != nil {
		return err
	}
	s.live.Linef("   %s ready: %s, %s, drivers %s", group.Plural(g.GetStatus().GetReadyNodeCount(), "node"),
		spec.GetTemplate().GetResources().GetPlatform(), spec.GetTemplate().GetResources().GetPreset(), spec.GetTemplate().GetGpuSettings().GetDriversPreset())
	return nil
}

func (s *scenario) apply(ctx context.Context, file *v1.NodeGroup) (*v1.ApplyResult, error) {
	response, err := s.api.NodeGroups.Apply(ctx, &v1.ApplyRequest{NodeGroups: []*v1.NodeGroup{file}})
	if err != nil {
		return nil, err
	}
	return response.GetItems()[0], nil
}

func (s *scenario) addWorkload(ctx context.Context) error {
	s.live.Linef("2. Fill it with a workload that has a disruption budget (examples/%s)", workloadFile)
	if err := sendManifests(ctx, s.api.Sim.ApplyManifests, workloadFile); err != nil {
		return err
	}
	pods, err := s.waitForPods(ctx)
	if err != nil {
		return err
	}
	s.live.Linef("   %s ready", group.Plural(len(pods.GetItems()), "pod"))
	return nil
}

// waitForPods waits until there are pods and all are ready.
func (s *scenario) waitForPods(ctx context.Context) (*v1.ListPodsResponse, error) {
	for {
		pods, err := s.api.Sim.ListPods(ctx, &v1.ListPodsRequest{})
		if err != nil || len(pods.GetItems()) > 0 && !slices.ContainsFunc(pods.GetItems(), func(pod *v1.SimPod) bool { return !pod.GetReady() }) {
			return pods, err
		}
		time.Sleep(podPoll)
	}
}

func (s *scenario) changeDrivers(ctx context.Context) error {
	settings := s.file.GetSpec().GetTemplate().GetGpuSettings()
	s.live.Linef("3. Change the drivers from %s to %s", settings.GetDriversPreset(), newDrivers)
	settings.DriversPreset = newDrivers
	applied, err := s.apply(ctx, s.file)
	if err != nil {
		return err
	}
	s.live.Linef("   Drover has %s to replace:", group.Plural(applied.GetReplacedNodeCount(), "node"))
	_, err = s.follow(ctx, applied.GetId(), s.table(&s.stats))
	return err
}

// table starts the table of a rollout, and returns what adds an event's row.
func (s *scenario) table(t *stats) func(*v1.EventRecord) {
	s.live.Linef("")
	s.live.Linef("    TIME  NODES  READY")
	return func(record *v1.EventRecord) {
		if text := describeEvent(record); text != "" {
			s.live.Linef("   %4.1fs  %5d  %5d  %s", t.took.Seconds(), t.Nodes, t.Ready, strings.TrimSpace(record.GetNode()+" "+text))
		}
	}
}

// describeEvent returns the text for an event that the demo shows, and "" for the others.
func describeEvent(record *v1.EventRecord) string {
	switch e := record.GetEvent().GetKind().(type) {
	case *v1.Event_MachineCreated:
		return "is booting"
	case *v1.Event_NodeReady:
		return "is ready"
	case *v1.Event_DrainStarted:
		return "is draining"
	case *v1.Event_DrainBlocked:
		if e.DrainBlocked.GetKind() == v1.DrainBlocked_BUDGET {
			return "waits for disruption budget " + e.DrainBlocked.GetBudget()
		}
	case *v1.Event_WorkloadsMoving:
		if moved := e.WorkloadsMoving.GetWorkloads()[0]; moved.GetReplicas() == 1 {
			return "keeps the pod of " + moved.GetName() + " until a successor is ready"
		}
	case *v1.Event_RolloutHalted:
		return record.GetMessage()
	case *v1.Event_NodeUncordoned:
		return "takes pods again"
	case *v1.Event_MachineDeleted:
		return "is deleted"
	}
	return ""
}

func (s *scenario) measure(ctx context.Context) error {
	pods, err := s.waitForPods(ctx)
	if err != nil {
		return err
	}
	machines, err := s.api.Sim.ListMachines(ctx, &v1.ListMachinesRequest{})
	if err != nil {
		return err
	}
	drivers := sets.New[string]()
	for _, machine := range machines.GetItems() {
		drivers.Insert(machine.GetTemplate().GetGpuSettings().GetDriversPreset())
	}
	target, strategy := s.file.GetSpec().GetFixedNodeCount(), s.file.GetSpec().GetStrategy()

	s.figures = []string{
		fmt.Sprintf("   Nodes replaced  %d in %.1fs, and the machines now run %s", s.stats.replaced, s.stats.took.Seconds(), strings.Join(sets.List(drivers), " and ")),
		fmt.Sprintf("   Peak nodes      %d (the strategy allows at most %d)", s.stats.peak, target+strategy.GetMaxSurge().GetCount()),
		fmt.Sprintf("   Fewest ready    %d (the strategy asks for at least %d)", s.stats.fewest, target-strategy.GetMaxUnavailable().GetCount()),
		fmt.Sprintf("   Pods evicted    %d, and %d are ready again", pods.GetEvictedCount(), len(pods.GetItems())),
		fmt.Sprintf("   Burst           from 0 to %d nodes and back, with all pods ready after %.1fs", s.burst.peak, s.burst.allReady.Seconds()),
		fmt.Sprintf("   First request   %.0f ms after the burst was sent", s.burst.firstRequest.Seconds()*1000),
	}
	return nil
}

func (s *scenario) report(ctx context.Context) error {
	s.live.Linef("Measured")
	for _, line := range s.figures {
		s.live.Linef("%s", line)
	}
	if err := s.reportService(ctx); err != nil {
		return err
	}
	s.live.Linef("")
	s.live.Linef("To try it yourself, start `drover dev`, and in another terminal run")
	s.live.Linef("`drover apply -f examples/%s --wait`.", groupFile)
	return nil
}
