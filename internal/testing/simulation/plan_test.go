package simulation

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/drover-project/drover/internal/group"
	"github.com/drover-project/drover/internal/kube"
	"github.com/drover-project/drover/internal/providers/sim"
	"github.com/drover-project/drover/internal/rules/pods"
	v1 "github.com/drover-project/drover/pkg/api/v1"
	"github.com/drover-project/drover/pkg/api/v1/droverv1connect"
	"github.com/drover-project/drover/pkg/provider"
	"github.com/drover-project/drover/services/api"
)

var plans = flag.Int("plans", 30, "how many random changes to plan and apply; each has its number as its seed")

const (
	createTime = 7 * time.Second
	deleteTime = 3 * time.Second
)

// sized is a spec whose nodes are outdated by another generation.
func sized(nodes, generation int, rest string) string {
	return fmt.Sprintf("fixed_node_count: %d, template: {max_pods: %d}, %s", nodes, 100+generation, rest)
}

func TestAPlanForetellsWhatTheServicesThenDo(t *testing.T) {
	for seed := range *plans {
		t.Run(strconv.Itoa(seed), func(t *testing.T) {
			scenario(t, func(w *world) {
				s := &story{world: w, Rand: rand.New(rand.NewPCG(uint64(seed), 1))}
				w.slowProvider()
				// With fewer, all nodes could drain at once, and the drains' race for a budget would decide the outcome.
				const least = 3
				size := least + s.IntN(10)
				web := w.ready("web", sized(size, 0, ""))
				s.drawWorkloads(size)
				// This gives the group a history, under another strategy than the planned one.
				web.apply(sized(size, 1, "strategy: {max_surge: "+oneOf(s, "1", "2", "50%")+"}"))
				web.converge()
				w.pass(time.Minute)

				rest := s.drawStrategy()
				if s.IntN(4) == 0 {
					web.apply(sized(size, 2, rest))
					w.pass(time.Duration(s.IntN(100))*time.Second + 500*time.Millisecond)
				}
				if s.IntN(3) == 0 {
					opens := time.Now().Add(time.Duration(s.IntN(12)-2) * time.Minute)
					rest += fmt.Sprintf(", maintenance: {window: {start_time: %q, duration: %s}}", opens.UTC().Format("15:04"), oneOf(s, "5m", "10m", "4h"))
				}
				spec := sized(oneOf(s, size, size, size, size+1+s.IntN(4), max(least, size-1-s.IntN(4))), oneOf(s, 2, 2, 3, 3, 1), rest)
				w.Log(size, "nodes, and then", spec)

				forecast := web.plan(spec).GetForecast()
				require.Equal(w, v1.Forecast_COMPLETES, forecast.GetOutcome(), forecast)
				web.assertForetold(forecast, spec)
			})
		})
	}
}

func (w *world) slowProvider() {
	w.cloud.onCreate(func(ctx context.Context, request provider.Request) (provider.Machine, error) {
		select {
		case <-time.After(createTime):
		case <-ctx.Done():
		}
		return w.cloud.Provider.Create(ctx, request)
	})
	w.slowStops(deleteTime)
}

func (w *world) slowStops(took time.Duration) {
	w.cloud.beforeStop.Store(new(func(string) {
		select {
		case <-time.After(took):
		case <-w.Context().Done():
		}
	}))
}

func (s *story) drawWorkloads(nodes int) {
	for app := range s.IntN(4) {
		name, replicas, away := fmt.Sprint("app", app), 2+s.IntN(3*nodes), s.IntN(4)
		s.deploy(name, replicas)
		if away > 0 {
			s.budget(name, away)
		}
		s.Log(name, "has", replicas, "replicas, and a budget of", away)
	}
	if s.IntN(3) == 0 {
		s.daemonSet("agent")
	}
}

func (s *story) drawStrategy() string {
	surge, unavailable := oneOf(s, "0", "1", "1", "2", "3", "50%", "100%"), oneOf(s, "0", "0", "1", "2", "30%")
	if surge == "0" && unavailable == "0" {
		unavailable = "1"
	}
	return fmt.Sprintf("strategy: {max_surge: %s, max_unavailable: %s, min_ready: %s, drain_timeout: %s}",
		surge, unavailable, oneOf(s, "0s", "0s", "31s"), oneOf(s, "0s", "0s", "22s", "10m"))
}

// plan takes a spec as apply does.
func (p *pool) plan(spec string) *v1.GroupPlan { return p.planOn(p.network, spec) }

func (p *pool) planOn(cluster kube.Cluster, spec string) *v1.GroupPlan {
	p.Helper()
	handler := api.New(api.Options{
		Config: p.config, Log: p.log, View: p.view, Secrets: p.secrets, Status: p.world.status,
		Clusters: map[string]api.Cluster{"dev": {Config: p.settings(), Kube: cluster, Traits: sim.Traits}},
	})
	response, err := droverv1connect.NewPlanServiceClient(directly{handler, p.executor}, "http://localhost").Plan(p.Context(), &v1.PlanRequest{NodeGroups: []*v1.NodeGroup{p.declared(spec)}})
	require.NoError(p, err)
	return response.GetItems()[0]
}

// course is what a plan foretells exactly.
type course struct {
	replaced, removed map[string]bool
	peak, fewest      int
}

// assertForetold applies the spec, and compares the log from then on with the forecast.
func (p *pool) assertForetold(forecast *v1.Forecast, spec string) {
	p.Helper()
	foretold := course{map[string]bool{}, map[string]bool{}, int(forecast.GetPeakMachineCount()), int(forecast.GetFewestAvailableNodeCount())}
	drained := map[string]bool{}
	for _, n := range forecast.GetNodes() {
		drained[n.GetName()] = n.GetDrainStartsAt() != nil
		if n.GetGoneAt() != nil && n.GetAction() == v1.PlannedNode_REPLACE {
			foretold.replaced[n.GetName()] = true
		} else if n.GetGoneAt() != nil {
			foretold.removed[n.GetName()] = true
		}
	}
	assert.Len(p, foretold.replaced, int(forecast.GetReplacedNodeCount()))

	before, start := p.state(), time.Now()
	p.apply(spec)
	if forecast.GetOutcome() == v1.Forecast_WAITS {
		p.pass(forecast.GetDuration().AsDuration() + 20*time.Minute)
		require.True(p, p.state().Reconciling)
	} else {
		p.awaitRest()
	}
	assert.Equal(p, forecast.GetOutcome() == v1.Forecast_HALTS, p.state().Halt != nil)

	actual, end := p.courseSince(before)
	// Drains race for the last eviction of a budget that runs out, so any of them may be the one that ends.
	if slices.ContainsFunc(forecast.GetBlockers(), func(b *v1.Blocker) bool { return b.GetKind() == v1.Blocker_NO_SUCCESSOR }) {
		assert.Subset(p, drained, actual.removed)
		assert.Len(p, actual.removed, len(foretold.removed))
		foretold.removed = actual.removed
	}
	assert.Equal(p, foretold, actual)
	took, window := max(0, end.Sub(start)), forecast.GetWindowWait().AsDuration()
	p.Logf("took %s, foretold %s, of which %s for the window", took, forecast.GetDuration().AsDuration(), window)
	// A day's wait for the window would hide any error.
	assert.InDelta(p, took.Seconds(), forecast.GetDuration().AsDuration().Seconds(), (took-window).Seconds()/10)
}

// awaitRest skips the hours in which the group only waits for its window.
func (p *pool) awaitRest() {
	idle := func(g *group.Group) bool {
		return g.OutsideWindow() && g.Count(func(n *group.Node) bool { return !n.Available() }) == 0 && time.Until(g.WindowOpensAt) > time.Hour
	}
	for {
		p.until("the group rests", func() bool { return !p.state().Reconciling || idle(p.state()) })
		if !p.state().Reconciling {
			return
		}
		p.skipTo(p.state().WindowOpensAt.Add(-time.Minute))
	}
}

// courseSince also returns when a node last took a step.
func (p *pool) courseSince(start *group.Group) (c course, end time.Time) {
	c = course{replaced: map[string]bool{}, removed: map[string]bool{}, fewest: len(start.Nodes)}
	g := start
	measure := func() {
		c.peak = max(c.peak, g.Count(func(n *group.Node) bool { return n.HasMachine() || n.Pending() }))
		c.fewest = min(c.fewest, g.Counts().Available)
	}
	measure()
	for _, commit := range p.commits(p.view.Get(p.id))[start.Version:] {
		for _, event := range commit.GetEvents() {
			name := event.GetNode()
			if name != "" && event.GetDrainBlocked() == nil {
				end = commit.GetTime().AsTime()
			}
			switch {
			case event.GetNodeDeleted() == nil || start.Node(name) == nil:
			case g.Node(name).Retirement == v1.NodeRetired_SCALE_IN:
				c.removed[name] = true
			default:
				c.replaced[name] = true
			}
		}
		var err error
		g, err = group.Fold(g, commit)
		require.NoError(p, err)
		measure()
	}
	return c, end
}

func TestAPlanNamesWhatBlocksAndWhatComesOfIt(t *testing.T) {
	causes := map[v1.Blocker_Kind]func(*world){
		v1.Blocker_BUDGET_NEVER_ALLOWS: func(w *world) { w.budget("db", 0) },
		v1.Blocker_BUDGET_ALLOWS_NONE_NOW: func(w *world) {
			w.budget("db", 1)
			w.kubectl(`{apiVersion: v1, kind: Pod, metadata: {name: nowhere, labels: {app: db}}, spec: {nodeSelector: {no: such}, containers: [{name: main, image: app}]}}`)
			w.kubectl(`{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: db}, spec: {minAvailable: 3, selector: {matchLabels: {app: db}}}}`)
		},
		v1.Blocker_SEVERAL_BUDGETS: func(w *world) {
			w.budget("db", 1)
			w.kubectl(`{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: all}, spec: {maxUnavailable: 1, selector: {}}}`)
		},
		v1.Blocker_DO_NOT_DISRUPT: func(w *world) {
			for _, pod := range w.pods("db") {
				w.editPod(pod, func(pod *corev1.Pod) { pod.Annotations = map[string]string{pods.AnnotationDoNotDisrupt: "true"} })
			}
		},
	}
	strategies := map[v1.Blocker_Effect]string{
		v1.Blocker_WAITS_FOR_EVER: "",
		v1.Blocker_PODS_DELETED:   "strategy: {drain_timeout: 5m}",
		v1.Blocker_HALTS:          "strategy: {drain_timeout: 5m, on_drain_timeout: HALT}",
	}
	for kind, cause := range causes {
		for effect, strategy := range strategies {
			t.Run(kind.String()+"/"+effect.String(), func(t *testing.T) {
				scenario(t, func(w *world) {
					web := w.seasoned(3)
					cause(w)

					forecast := web.plan(sized(3, 2, strategy)).GetForecast()

					require.Len(w, forecast.GetBlockers(), 1)
					blocker := forecast.GetBlockers()[0]
					assert.Equal(w, []any{kind, effect}, []any{blocker.GetKind(), blocker.GetEffect()})
					assert.EqualValues(w, 3, blocker.GetPodCount())
					web.assertForetold(forecast, sized(3, 2, strategy))
				})
			})
		}
	}
}

// seasoned returns a group that has had a rollout, with a pod of db for each node.
func (w *world) seasoned(nodes int, podSpec ...string) *pool {
	w.slowProvider()
	web := w.ready("web", sized(nodes, 0, ""))
	w.deploy("db", nodes, podSpec...)
	web.apply(sized(nodes, 1, ""))
	web.converge()
	return web
}

func TestAPlanKnowsThatPodsOnFullNodesWaitForNewOnes(t *testing.T) {
	for name, c := range map[string]struct {
		spec    string
		outcome v1.Forecast_Outcome
		blocker v1.Blocker_Kind
	}{
		"no surge":   {sized(4, 2, "strategy: {max_surge: 0, max_unavailable: 2}"), v1.Forecast_COMPLETES, v1.Blocker_BUDGET_PACES},
		"a scale-in": {sized(2, 1, ""), v1.Forecast_WAITS, v1.Blocker_NO_SUCCESSOR},
	} {
		t.Run(name, func(t *testing.T) {
			scenario(t, func(w *world) {
				web := w.seasoned(4, `containers: [{name: main, image: app, resources: {requests: {cpu: "3"}}}]`)
				w.budget("db", 1)
				forecast := web.plan(c.spec).GetForecast()
				require.Equal(w, c.outcome, forecast.GetOutcome())
				assert.Equal(w, c.blocker, forecast.GetBlockers()[0].GetKind())
				web.assertForetold(forecast, c.spec)
			})
		})
	}
}

func TestAPlanOfAPausedGroupAlsoSaysWhatFollowsAResume(t *testing.T) {
	scenario(t, func(w *world) {
		web := w.seasoned(3)
		web.must(w.api.PauseRollout(w.Context(), &v1.RolloutRequest{Id: web.id}))
		spec := sized(4, 2, `maintenance: {window: {start_time: "00:00"}}`)

		plan := web.plan(spec)

		assert.Contains(w, plan.GetForecast().GetReason(), "paused")
		assert.EqualValues(w, 1, plan.GetForecast().GetAddedNodeCount())
		assert.Equal(w, v1.Forecast_COMPLETES, plan.GetAfterResume().GetOutcome())
		assert.EqualValues(w, 3, plan.GetAfterResume().GetReplacedNodeCount())
		web.assertForetold(plan.GetForecast(), spec)
	})
}

func TestAPlanForetellsSparesAndLabelsInPlace(t *testing.T) {
	for name, spec := range map[string]string{
		"spares": sized(3, 2, "maintenance: {policy: MIGRATE_WITHIN_NODE_GROUP}"),
		"labels": "fixed_node_count: 3, template: {max_pods: 101, metadata: {labels: {team: a}}}, strategy: {metadata_updates: IN_PLACE}",
	} {
		t.Run(name, func(t *testing.T) {
			scenario(t, func(w *world) {
				web := w.seasoned(3)
				forecast := web.plan(spec).GetForecast()
				require.Equal(w, v1.Forecast_COMPLETES, forecast.GetOutcome())
				web.assertForetold(forecast, spec)
				assert.Len(w, web.events("NodeRelabeled"), int(forecast.GetRelabeledNodeCount()))
			})
		})
	}
}

type unlistable struct{ kube.Cluster }

func (unlistable) EachPod(context.Context, func(*corev1.Pod)) error { return errDown }

func TestAPlanWithoutKubernetesSaysSoAndTakesWholeDrainsFromHistory(t *testing.T) {
	scenario(t, func(w *world) {
		web := w.seasoned(3)

		plan := web.planOn(unlistable{w.network}, sized(3, 2, ""))

		assert.Equal(w, "list the pods: connection refused", plan.GetKubernetesError())
		times := map[string]string{}
		for _, step := range plan.GetTimes() {
			times[step.GetStep().String()] = fmt.Sprint(step.GetDuration().AsDuration(), " from ", step.GetSampleCount())
		}
		assert.Equal(w, map[string]string{"CREATE": "7s from 6", "BOOT": "40s from 6", "DRAIN": "10s from 3", "DELETE": "3s from 3"}, times)
		web.assertForetold(plan.GetForecast(), sized(3, 2, ""))
	})
}

func TestAPlanRepairsANodeByTheActionOfTheRuleThatItMatches(t *testing.T) {
	for _, test := range []struct{ group, rule string }{{"REPLACE", "RESTART"}, {"RESTART", "REPLACE"}} {
		t.Run(test.rule, func(t *testing.T) {
			scenario(t, func(w *world) {
				repair := fmt.Sprintf("auto_repair: {action: %s, conditions: [{type: KernelDeadlock, status: True, timeout: 5m, action: %s}]}", test.group, test.rule)
				web := w.ready("web", sized(3, 0, repair))
				require.NoError(w, w.cloud.SetCondition(w.Context(), web.nodeNames()[0], deadlock, "True"))
				web.await("NodeUnhealthy")

				forecast := web.plan(sized(4, 0, repair)).GetForecast()
				web.apply(sized(4, 0, repair))
				web.converge()
				require.Equal(w, test.rule, web.await("RepairDue").GetRepairDue().GetAction().String())
				assert.Len(w, web.events("NodeRestarted"), int(forecast.GetRestartedNodeCount()))
				assert.Len(w, web.events("NodeDeleted"), int(forecast.GetReplacedNodeCount()))
			})
		})
	}
}
