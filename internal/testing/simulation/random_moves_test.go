package simulation

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/types/known/timestamppb"
	corev1 "k8s.io/api/core/v1"

	v1 "github.com/drover-project/drover/pkg/api/v1"
	"github.com/drover-project/drover/pkg/provider"
)

// drawnGroup is a group and the parts of its spec.
type drawnGroup struct {
	*pool

	size                                      int
	template, strategy, repair, policy, leave string
	autoscaled                                bool
	zone, window, hooks                       string
	mix                                       mix
}

func (g *drawnGroup) spec() string {
	size, policy := fmt.Sprint("fixed_node_count: ", g.size), g.policy
	if g.autoscaled {
		size = fmt.Sprintf("autoscaling: {min_node_count: %d, max_node_count: %d, scale_in_delay: 2m, %s}", g.size/3, g.size, g.mix.autoscaling(g.size))
	}
	if (g.size < 2 || g.autoscaled) && policy == "MIGRATE_WITHIN_NODE_GROUP" {
		policy = "RESTART_IN_PLACE"
	}
	return fmt.Sprintf("%s, %s, template: {%s%s}, strategy: {%s}, %s, maintenance: {%spolicy: %s, %s}, deletion_policy: %s, hooks: [%s]",
		size, cmp.Or(g.mix.zones, "zone: "+g.zone), g.mix.types, g.template, g.strategy, g.repair, g.mix.age, policy, g.window, g.leave, g.hooks)
}

func (g *drawnGroup) declare() { g.apply(g.spec()) }

func (s *story) begin() {
	for _, zone := range []string{"north", "south"}[:1+s.IntN(2)] {
		g := &drawnGroup{pool: &pool{world: s.world, name: zone}, zone: zone}
		for _, draw := range s.edits(g) {
			draw()
		}
		s.note("create", g.spec())
		g.declare()
		s.groups = append(s.groups, g)
	}
	s.pass(oneOf(s, 0, 3*time.Minute, 3*time.Minute))
	s.sizeShop()
	s.daemonSet("agent")
	s.budget("shop", s.IntN(3))
	if s.mixed {
		s.pass(oneOf(s, 0, 10*time.Minute))
	}
}

func (s *story) sizeShop() {
	s.deploy("shop", s.IntN(10), "containers: [{name: main, image: app, resources: {requests: {cpu: 1}}}]")
}

func (s *story) edits(g *drawnGroup) []func() {
	return append([]func(){
		func() { g.size, g.autoscaled = s.IntN(8), s.IntN(4) == 0 },
		func() {
			g.template = fmt.Sprintf("max_pods: %d, metadata: {labels: {team: t%d}}", 100+s.IntN(3), s.IntN(2))
		},
		func() {
			g.strategy = fmt.Sprintf("%s, drain_timeout: %s, on_drain_timeout: %s, on_failure: %s, metadata_updates: %s, min_ready: %s, startup_timeout: 2m",
				oneOf(s, "max_surge: 1", "max_surge: 50%", "max_surge: 0, max_unavailable: 1", "max_surge: 2, max_unavailable: 2"), oneOf(s, "0s", "2m"),
				oneOf(s, "DELETE_PODS", "HALT"), oneOf(s, "HALT", "ROLL_BACK"), oneOf(s, "NEW_NODES", "IN_PLACE"), oneOf(s, "0s", "30s"))
		},
		func() {
			g.repair = fmt.Sprintf("auto_repair: {action: %s, drain_timeout: 3m, conditions: [%s, %s]}", oneOf(s, "REPLACE", "RESTART"),
				"{type: Ready, status: Unknown, timeout: 4m}", "{type: KernelDeadlock, status: True, timeout: 1m, action: "+oneOf(s, "REPLACE", "RESTART")+"}")
		},
		func() {
			g.policy = oneOf(s, "DEFAULT", "RESTART_IN_PLACE", "MIGRATE_WITHIN_NODE_GROUP")
			g.window = oneOf(s, "", "", fmt.Sprintf(`window: {start_time: "00:%02d", duration: 15m}`, s.IntN(60)))
			g.leave = oneOf(s, "DELETE", "ABANDON")
		},
	}, s.mixedEdits(g)...)
}

func (s *story) step() {
	g := oneOf(s, s.groups...)
	if s.mixed && s.IntN(3) == 0 {
		s.shiftSupplyOrDemand()
		return
	}
	switch kind := s.IntN(20); {
	case kind < 7:
		s.act(g)
	case kind < 14:
		if machines := g.machines(); len(machines) > 0 {
			s.injure(oneOf(s, machines...))
		}
	case kind < 17:
		s.disturb(g)
	case kind < 19:
		name := oneOf(s, workers...)
		s.note("crash", name)
		if s.running[name] != nil {
			s.kill(name)
		}
		if s.IntN(3) > 0 {
			s.start(name)
		}
	default:
		s.note("the infrastructure is back")
		s.mendInfrastructure()
	}
}

func (s *story) act(g *drawnGroup) {
	if g.state().Deleted {
		return
	}
	action := oneOf(s, "edit", "edit", "edit", "edit", "roll", "undo", "pause", "resume", "resume")
	if s.IntN(25) == 0 || g.state().Deleting() {
		action = "delete"
	}
	switch action {
	case "edit":
		oneOf(s, s.edits(g)...)()
		action += " " + g.spec()
		g.declare()
	case "roll":
		g.roll()
	case "undo":
		s.try(s.api.UndoRollout(s.Context(), &v1.UndoRolloutRequest{Id: g.id}))
	case "pause":
		g.must(s.api.PauseRollout(s.Context(), &v1.RolloutRequest{Id: g.id}))
	case "resume":
		g.must(s.api.ResumeRollout(s.Context(), &v1.ResumeRolloutRequest{Id: g.id, IgnoreWindow: s.IntN(2) == 0}))
	case "delete":
		s.try(s.api.Delete(s.Context(), &v1.DeleteNodeGroupRequest{Id: g.id, Force: s.IntN(3) == 0}))
	}
	s.note(g.name, action)
}

// injure ignores the errors of the simulator, for which the machine may be past injuring.
func (s *story) injure(name string) {
	injury := oneOf(s, "deadlock", "deadlock", "not ready", "unreachable", "recover", "preempt", "warn", "stop", "vanish", "lose the Node",
		"notice", "notice", "cancel", "maintain", "replace")
	s.note(injury, name)
	if !slices.Contains([]string{"recover", "notice", "cancel", "maintain", "replace"}, injury) {
		s.harmed(name)
	}
	switch injury {
	case "deadlock":
		_ = s.cloud.SetCondition(s.Context(), name, deadlock, corev1.ConditionTrue)
	case "not ready":
		_ = s.cloud.SetCondition(s.Context(), name, corev1.NodeReady, corev1.ConditionFalse)
	case "unreachable":
		_ = s.cloud.SetCondition(s.Context(), name, corev1.NodeReady, corev1.ConditionUnknown)
	case "recover":
		s.cure(name)
	case "preempt":
		_ = s.cloud.Preempt(name)
	case "warn":
		// The machine outlives the warning until a later injury, so that the drain is tried in every state.
		s.cloud.warned.LoadOrStore(name, s.view.Now().Add(2*time.Minute))
	case "stop":
		s.cloud.stopped.Store(name, nil)
	case "vanish":
		s.vanish(name)
	case "lose the Node":
		if node, err := s.cluster.GetNode(s.Context(), name); err == nil {
			_ = s.cluster.DeleteNode(s.Context(), node)
		}
	case "notice":
		_ = s.cloud.ScheduleMaintenance(name, oneOf(s, time.Time{}, s.view.Now().Add(70*time.Minute)))
	case "cancel":
		_ = s.cloud.CancelMaintenance(name)
	case "maintain":
		s.try(s.api.MaintainNode(s.Context(), &v1.MaintainNodeRequest{Name: name, StartAt: oneOf(s, nil, timestamppb.New(s.view.Now().Add(5*time.Minute)))}))
	case "replace":
		s.try(s.api.ReplaceNode(s.Context(), &v1.NodeRequest{Name: name}))
	}
}

func (s *story) cure(name string) {
	_ = s.cloud.SetCondition(s.Context(), name, deadlock, corev1.ConditionFalse)
	_ = s.cloud.SetCondition(s.Context(), name, corev1.NodeReady, corev1.ConditionTrue)
}

func (s *story) vanish(name string) {
	s.vanished.Store(name, nil)
	_ = s.cloud.Provider.Delete(s.Context(), name)
	if s.cloud.knowsNothing.Load() || s.isMissing(name) {
		// The simulator's kubelet falls silent when its machine is next asked about, which the provisioner would not do.
		_, _ = s.cloud.Provider.Get(s.Context(), name)
	}
}

func (s *story) disturb(g *drawnGroup) {
	trouble := oneOf(s, "outage", "outage", "quota", "budget", "budget", "switch", "switch", "creates", "load")
	switch trouble {
	case "outage":
		zone, lasts := oneOf(s, "", g.zone), oneOf(s, time.Minute, 6*time.Minute, 20*time.Minute)
		trouble += fmt.Sprintf(" in %q for %s", zone, lasts)
		for _, hit := range s.groups {
			if zone == "" || zone == hit.zone && !s.mixed {
				s.harmed(hit.machines()...)
			} else if s.mixed {
				s.harmed(hit.inZone(zone)...)
			}
		}
		names, err := s.cloud.StartOutage(s.Context(), zone, lasts)
		s.harmed(names...)
		require.NoError(s, err)
	case "quota":
		require.NoError(s, s.cloud.SetQuota(new(int64(s.IntN(12)))))
	case "budget":
		s.budget("shop", s.IntN(3))
	case "load":
		s.sizeShop()
	case "switch":
		i := s.IntN(len(s.switches()))
		s.switches()[i].Store(!s.switches()[i].Load())
		trouble += fmt.Sprint(" ", i, " ", s.switches()[i].Load())
	case "creates":
		s.cloud.onCreate(oneOf(s, s.failCreates(provider.ErrInvalid), s.failCreates(provider.ErrNoCapacity), s.loseAnswers, s.createSlowly, s.createBroken))
	}
	s.note(trouble)
}

func (s *story) switches() []*atomic.Bool {
	return []*atomic.Bool{&s.network.down, &s.cloud.down, &s.cloud.listsNothing, &s.cloud.restartsNothing, &s.cloud.refusesToStop}
}

// failCreates keeps to the provider's contract, under which a machine that exists is returned.
func (s *story) failCreates(cause error) createFunc {
	return func(ctx context.Context, request provider.Request) (provider.Machine, error) {
		if machine, err := s.cloud.Provider.Get(ctx, request.Name); err == nil {
			return machine, nil
		}
		return provider.Machine{}, cause
	}
}

func (s *story) loseAnswers(ctx context.Context, request provider.Request) (provider.Machine, error) {
	_, _ = s.cloud.make(ctx, request)
	return provider.Machine{}, errDown
}

func (s *story) createSlowly(ctx context.Context, request provider.Request) (provider.Machine, error) {
	machine, err := s.cloud.make(ctx, request)
	select {
	case <-time.After(2 * bootTime):
		return machine, err
	case <-ctx.Done():
		return provider.Machine{}, ctx.Err()
	}
}

func (s *story) createBroken(ctx context.Context, request provider.Request) (provider.Machine, error) {
	machine, err := s.cloud.make(ctx, request)
	s.harmed(request.Name)
	_ = s.cloud.SetCondition(ctx, request.Name, deadlock, corev1.ConditionTrue)
	return machine, err
}

func (s *story) mendInfrastructure() {
	for _, broken := range s.switches() {
		broken.Store(false)
	}
	s.cloud.onCreate(nil)
	require.NoError(s, s.cloud.SetQuota(nil))
	for _, name := range workers {
		if s.running[name] == nil {
			s.start(name)
		}
	}
}

// endFaults leaves the broken nodes to Drover, and lets the pods go.
func (s *story) endFaults() {
	s.note("the faults end")
	s.mendInfrastructure()
	s.budget("shop", 100)
	s.endAging()
}
