package sim_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/drover-project/drover/internal/testing/configtest"
)

func TestEachBrokenRuleOfSimGetsOneProblem(t *testing.T) {
	const cluster = "clusters[0]."
	for _, c := range []struct{ text, want string }{
		{configtest.Edit(configtest.Minimal, "state_dir: machines", ""), cluster + "provider.sim.state_dir: it is required"},
		{configtest.Edit(configtest.Minimal, "machines", "a, boot_time: -1s"), cluster + "provider.sim.boot_time: -1s is too short; use 0s or more"},
		{configtest.Minimal + "  join: {cluster_dns: [10.96.0.10]}", cluster + "join: simulated machines have no kubelet to join"},
	} {
		t.Run(c.want, func(t *testing.T) {
			problems := configtest.ProblemsOf(t, c.text)
			require.Len(t, problems, 1)
			assert.Contains(t, problems.Error(), " "+c.want)
		})
	}
}
