package simulation

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	v1 "github.com/drover-project/drover/pkg/api/v1"
)

const tiedBySelector = "nodeSelector: {kubernetes.io/hostname: NODE}"

func (p *pool) deployTied(replicas int, tie string, podSpec ...string) {
	p.deploy("shop", replicas, append(podSpec, strings.ReplaceAll(tie, "NODE", p.newest()), asking("cpu: 100m"))...)
}

func (p *pool) outcome() v1.Forecast_Outcome {
	switch g := p.state(); {
	case g.Halt != nil:
		return v1.Forecast_HALTS
	case g.Reconciling:
		return v1.Forecast_WAITS
	default:
		return v1.Forecast_COMPLETES
	}
}

func TestAPlanForeseesWhatBecomesOfPodsThatAreTiedToTheirNode(t *testing.T) {
	ties := map[string]string{"nodeName": "nodeName: NODE", "a selector": tiedBySelector, "a selector and a toleration": tiedBySelector + ", " + tolerant}
	workloads := map[string]func(p *pool, tie string){
		"one pod":           func(p *pool, tie string) { p.deployTied(1, tie) },
		"one that opts out": func(p *pool, tie string) { p.deployTied(1, tie, evictAtOnce) },
		"two with a budget": func(p *pool, tie string) { p.deployTied(2, tie); p.budget("shop", 1) },
		"two that opt out":  func(p *pool, tie string) { p.deployTied(2, tie, evictAtOnce); p.budget("shop", 1) },
	}
	changes := map[string]string{
		"a rollout":   "fixed_node_count: 2, " + bigger,
		"no check":    "fixed_node_count: 2, strategy: {workload_check: OFF}, " + bigger,
		"a timeout":   "fixed_node_count: 2, strategy: {drain_timeout: 8m}, " + bigger,
		"a size of 0": "fixed_node_count: 0",
	}
	for tieName, tie := range ties {
		for workloadName, deploy := range workloads {
			for changeName, change := range changes {
				t.Run(fmt.Sprint(tieName, "/", workloadName, "/", changeName), func(t *testing.T) {
					scenario(t, func(w *world) {
						web := w.ready("web", "fixed_node_count: 2")
						deploy(web, tie)
						plan := web.plan(change)
						web.apply(change)
						w.pass(40 * time.Minute)
						assert.Equal(w, web.outcome().String(), plan.GetForecast().GetOutcome().String())
						if w.servingPods("shop") == 0 {
							assert.Regexp(w, "no present or planned node would take their replacements: default/shop-", plan.GetNotes())
							assert.NotContains(w, fmt.Sprint(plan.GetForecast().GetBlockers()), "SUCCESSOR_FIRST")
						}
					})
				})
			}
		}
	}
}

func TestAPlanTakesAPodForTiedOnlyIfItWouldRefuseANewNode(t *testing.T) {
	const autoscaled = "autoscaling: {min_node_count: 2, max_node_count: 5}"
	const affinity = "affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [{matchFields: [{key: metadata.name, operator: %s, values: [NODE]}]}]}}}"
	for operator, outcome := range map[string]v1.Forecast_Outcome{"In": v1.Forecast_HALTS, "NotIn": v1.Forecast_COMPLETES} {
		t.Run(operator, func(t *testing.T) {
			scenario(t, func(w *world) {
				web := w.ready("web", autoscaled)
				web.deployTied(1, fmt.Sprintf(affinity, operator))
				assert.Equal(w, outcome, web.plan(autoscaled+", "+bigger).GetForecast().GetOutcome())
				web.apply(autoscaled + ", " + bigger)
				w.pass(time.Hour)
				assert.Equal(w, outcome, web.outcome())
			})
		})
	}
}

func TestAPlanNamesThePodsThatAreDeletedBeforeAHalt(t *testing.T) {
	scenario(t, func(w *world) {
		web := w.ready("web", "fixed_node_count: 2")
		web.deployTied(1, tiedBySelector)
		change := "fixed_node_count: 2, strategy: {drain_timeout: 5m}, " + bigger
		blockers := web.plan(change).GetForecast().GetBlockers()
		assert.True(w, slices.ContainsFunc(blockers, func(b *v1.Blocker) bool { return b.GetEffect() == v1.Blocker_PODS_DELETED }), blockers)
		web.apply(change)
		w.pass(time.Hour)
		assert.True(w, web.await("DrainTimedOut").GetDrainTimedOut().GetDeletesPods())
	})
}

func TestAPlanInTheMiddleOfADrainForeseesThatTheSuccessorGetsNoNode(t *testing.T) {
	scenario(t, func(w *world) {
		web := w.ready("web", "fixed_node_count: 2")
		web.deployTied(1, tiedBySelector)
		change := "fixed_node_count: 2, " + bigger
		web.apply(change)
		w.until("the pod has a successor", func() bool { return len(w.pods("shop")) == 2 })
		w.pass(time.Minute)
		assert.Equal(w, v1.Forecast_HALTS, web.plan(change).GetForecast().GetOutcome())
		w.pass(time.Hour)
		assert.Equal(w, v1.Forecast_HALTS, web.outcome())
	})
}
