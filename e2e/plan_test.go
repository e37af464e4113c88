package e2e_test

import (
	"context"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/drover-project/drover/e2e/testbed"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

func TestAPlanNamesThePodsAndBudgetsThatWouldBlock(t *testing.T) {
	t.Parallel()
	d := installHeldNode(t, "")
	d.pin(d.node)
	file := d.file(fmt.Sprintf(`{metadata: {name: %s}, spec: {fixed_node_count: 1, template: {resources: {platform: cpu-d3, preset: 8vcpu-32gb}}}}`, d.group))
	forecast := func() (*v1.Forecast, map[v1.Blocker_Kind][]string) {
		response := &v1.PlanResponse{}
		d.read(response, "plan", "-f", file)
		require.Empty(t, response.GetItems()[0].GetKubernetesError())
		forecast, held := response.GetItems()[0].GetForecast(), map[v1.Blocker_Kind][]string{}
		for _, blocker := range forecast.GetBlockers() {
			held[blocker.GetKind()] = blocker.GetPods()
		}
		return forecast, held
	}

	blocked, held := forecast()

	assert.Equal(t, v1.Forecast_WAITS, blocked.GetOutcome())
	assert.Equal(t, map[v1.Blocker_Kind][]string{
		v1.Blocker_BUDGET_NEVER_ALLOWS: {d.name + "/" + d.pod}, v1.Blocker_DO_NOT_DISRUPT: {d.name + "/" + d.node},
	}, held)
	assert.Zero(t, d.witness.testify().nodesCordoned)
	assert.False(t, d.get().GetStatus().GetReconciling())

	d.unpin(d.node)
	d.loosenBudget()

	testbed.Await(t, "the plan to complete", func(context.Context) error {
		if free, held := forecast(); free.GetOutcome() != v1.Forecast_COMPLETES || free.GetReplacedNodeCount() != 1 {
			return fmt.Errorf("it %s, with %v", free.GetOutcome(), held)
		}
		return nil
	})
}
