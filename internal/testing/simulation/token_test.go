package simulation

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/drover-project/drover/pkg/provider"
)

// tokens stands in for a cluster's Secrets.
type tokens struct {
	expiries sync.Map
	stuck    atomic.Bool
}

func (k *tokens) IssueToken(_ context.Context, node string, expires time.Time) (string, error) {
	k.expiries.Store(node, expires)
	return "token of " + node, nil
}

func (k *tokens) RemoveToken(_ context.Context, node string) error {
	if k.stuck.Load() {
		return errDown
	}
	k.expiries.Delete(node)
	return nil
}

func (k *tokens) count() (count int) {
	for range k.expiries.Range {
		count++
	}
	return count
}

func (w *world) useTokens() *tokens {
	issued := &tokens{}
	w.tokens = issued
	w.restart("provisioner")
	return issued
}

func TestEachNodeHasItsOwnShortLivedTokenUntilItHasJoined(t *testing.T) {
	scenario(t, func(w *world) {
		issued := w.useTokens()
		w.cloud.onCreate(func(ctx context.Context, request provider.Request) (provider.Machine, error) {
			assert.Equal(w, "token of "+request.Name, request.Join.Token)
			expires, _ := issued.expiries.Load(request.Name)
			assert.Equal(w, 25*time.Minute, time.Until(expires.(time.Time)))
			return w.cloud.Provider.Create(ctx, request)
		})
		web := w.create("web", "fixed_node_count: 3")
		w.pass(bootTime - time.Second)
		assert.Equal(w, 3, issued.count())
		w.restart("provisioner")
		web.converge()
		assert.Zero(w, issued.count())
	})
}

func TestNoNodeLeavesItsTokenBehind(t *testing.T) {
	for name, test := range map[string]struct {
		spec  string
		quota int64
	}{
		"its machine is booting": {"", 5},
		"it never got a machine": {"", 0},
		"it is abandoned":        {"deletion_policy: ABANDON", 5},
	} {
		t.Run(name, func(t *testing.T) {
			scenario(t, func(w *world) {
				issued := w.useTokens()
				require.NoError(w, w.cloud.SetQuota(&test.quota))
				web := w.create("web", fmt.Sprint("fixed_node_count: 2, ", test.spec))
				w.pass(time.Second)
				require.Equal(w, 2, issued.count())

				issued.stuck.Store(true)
				web.delete(false)
				assert.Contains(w, web.waitsFor("NodeStalled"), "its bootstrap token can't be removed")
				w.restart("provisioner")
				issued.stuck.Store(false)
				web.await("NodeGroupDeleted")
				assert.Zero(w, issued.count())
			})
		})
	}
}
