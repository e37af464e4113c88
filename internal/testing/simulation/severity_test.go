package simulation

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/drover-project/drover/internal/group"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

func TestARolloutThatABudgetOnlyPacesNeedsNoPerson(t *testing.T) {
	scenario(t, func(w *world) {
		web := w.ready("web", "fixed_node_count: 1")
		w.deploy("shop", 3)
		w.budget("shop", 1)
		web.roll()
		var alarms []string
		w.until("the rollout ends with nobody's help", func() bool {
			for _, wait := range web.state().Waits() {
				if wait.GetSeverity() == v1.Wait_NEEDS_PERSON {
					alarms = append(alarms, wait.GetCode()+": "+wait.GetMessage())
				}
			}
			return !web.state().Reconciling
		})
		require.Empty(w, alarms)
		require.NotEmpty(w, web.events("DrainBlocked"))
		for _, event := range web.state().StatusEvents {
			require.NotEqual(w, v1.ResourceEvent_WARN, event.GetLastOccurrence().GetLevel(), event.GetLastOccurrence().GetMessage())
		}
	})
}

func TestABudgetThatStaysClosedComesToNeedAPerson(t *testing.T) {
	scenario(t, func(w *world) {
		web := w.ready("web", "fixed_node_count: 1")
		w.deploy("shop", 3, evictAtOnce)
		w.budget("shop", 1)
		// The pods don't tolerate it, so the first one that is evicted stays pending.
		web.apply("fixed_node_count: 1, strategy: {workload_check: OFF}, template: {taints: [{key: other, effect: NO_SCHEDULE}]}")
		web.roll()
		web.await("DrainBlocked")
		severity := func() v1.Wait_Severity {
			return web.state().Wait(group.WaitDrainBlocked, web.state().Select((*group.Node).Draining)[0]).Severity
		}
		w.pass(9 * time.Minute)
		require.Equal(w, v1.Wait_ROUTINE, severity())
		w.pass(2 * time.Minute)
		require.Equal(w, v1.Wait_NEEDS_PERSON, severity())
		require.True(w, slices.ContainsFunc(web.state().StatusEvents, func(event *v1.RecurrentResourceEvent) bool {
			return event.GetLastOccurrence().GetCode() == "DrainBlocked"
		}))
	})
}
