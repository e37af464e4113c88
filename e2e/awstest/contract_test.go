package awstest_test

import (
	"crypto/rand"
	"strings"
	"testing"
	"time"

	"github.com/drover-project/drover/e2e/awstest"
	"github.com/drover-project/drover/pkg/provider"
	"github.com/drover-project/drover/pkg/provider/providertest"
)

func TestTheContract(t *testing.T) {
	for name, lag := range map[string]int{"listed at once": 0, "listed late": 3} {
		t.Run(name, func(t *testing.T) {
			f := start(t)
			f.ListLate(lag)
			providertest.Run(t, providertest.Subject{
				Open: func(*testing.T) provider.Provider {
					f.reopen()
					return f.provider
				},
				Request: request(""),
				Preempt: func(_ *testing.T, name string) { f.Preempt(f.idOf(name)) },
				GiveNotice: func(_ *testing.T, name string, deadline time.Time) {
					f.Schedule(f.idOf(name), "instance-retirement", deadline)
				},
				WithdrawNotice: func(_ *testing.T, name string) { f.CancelEvents(f.idOf(name)) },
				Existing: func(*testing.T) provider.Node {
					return provider.Node{Name: "old-" + strings.ToLower(rand.Text()), ProviderID: "aws:///" + awstest.ZoneA + "/" + *f.Existing(nil).InstanceId}
				},
			})
		})
	}
}
