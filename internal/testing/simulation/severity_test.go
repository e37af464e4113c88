package simulation

import (
	"testing"

	"github.com/stretchr/testify/require"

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
	})
}
