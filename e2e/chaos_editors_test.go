//go:build chaos

package e2e_test

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"connectrpc.com/connect"
	"github.com/stretchr/testify/assert"

	"github.com/drover-project/drover/e2e/testbed"
	v1 "github.com/drover-project/drover/pkg/api/v1"
	"github.com/drover-project/drover/pkg/api/v1/droverv1connect"
)

const (
	editPause   = 400 * time.Millisecond
	editTimeout = 5 * time.Second
	// editLabel is a label of the group itself, so a change of it outdates no node. Both editors write it, so a change
	// that is made twice is apt to be recorded twice.
	editLabel = "edit"
)

// editors are two users, one for each api, who keep changing the group. The first also starts a rollout whenever one
// has ended. A call that fails is repeated, with its idempotency key, through the other api.
type editors struct {
	t       *testing.T
	groupID string
	apis    [2]droverv1connect.NodeGroupServiceClient
	// failures counts the changes that each api failed.
	failures [2]atomic.Int64
	stopping atomic.Bool
	editing  sync.WaitGroup

	mu           sync.Mutex
	acknowledged []acknowledgement
}

type acknowledgement struct {
	operation string
	// label is empty for the start of a rollout.
	label          string
	api            int
	sentAt, doneAt time.Time
}

func (c *chaos) startEditors() *editors {
	e := &editors{t: c.t, groupID: c.get().GetMetadata().GetId()}
	for i, api := range c.pairs["api"] {
		e.apis[i] = droverv1connect.NewNodeGroupServiceClient(http.DefaultClient, api.url())
	}
	c.t.Cleanup(e.editing.Wait)
	for editor := range e.apis {
		e.editing.Go(func() { e.keepEditing(c.t.Context(), editor) })
	}
	return e
}

func (e *editors) keepEditing(ctx context.Context, editor int) {
	for count := 0; ctx.Err() == nil && !e.stopping.Load(); count++ {
		label := fmt.Sprint(editor, "-", count)
		e.insist(ctx, editor, label, label, func(ctx context.Context, api droverv1connect.NodeGroupServiceClient) (*v1.Operation, error) {
			return api.Update(ctx, &v1.UpdateNodeGroupRequest{Metadata: &v1.ResourceMetadata{Id: e.groupID, Labels: map[string]string{editLabel: label}}})
		})
		if g := e.read(ctx, 1-editor); editor == 0 && maps.Equal(countsOf(g.GetStatus()), atRest(chaosPromise.nodes)) {
			e.insist(ctx, count%2, "rollout-"+label, "", func(ctx context.Context, api droverv1connect.NodeGroupServiceClient) (*v1.Operation, error) {
				return api.RestartRollout(ctx, &v1.RolloutRequest{Id: e.groupID})
			})
		}
		<-time.After(editPause)
	}
}

func (e *editors) insist(ctx context.Context, api int, key, label string, change func(context.Context, droverv1connect.NodeGroupServiceClient) (*v1.Operation, error)) {
	for ; ctx.Err() == nil; api = 1 - api {
		limited, cancel := context.WithTimeout(ctx, editTimeout)
		limited, call := connect.NewClientContext(limited)
		call.RequestHeader().Set("X-Idempotency-Key", key)
		sentAt := time.Now()
		operation, err := change(limited, e.apis[api])
		cancel()
		if err == nil {
			e.mu.Lock()
			e.acknowledged = append(e.acknowledged, acknowledgement{operation.GetId(), label, api, sentAt, time.Now()})
			e.mu.Unlock()
			return
		}
		e.failures[api].Add(1)
		<-time.After(testbed.Tick)
	}
}

// read returns the group as one api or, failing that, the other has it, or nil. It must show every change that was
// acknowledged before, by either.
func (e *editors) read(ctx context.Context, api int) *v1.NodeGroup {
	changes := len(e.soFar())
	ctx, cancel := context.WithTimeout(ctx, editTimeout)
	defer cancel()
	for _, which := range []int{api, 1 - api} {
		if g, err := e.apis[which].Get(ctx, &v1.GetNodeGroupRequest{Id: e.groupID}); err == nil {
			assert.Greater(e.t, g.GetMetadata().GetResourceVersion(), int64(changes), "the resource version in a read of api %d", which)
			return g
		}
	}
	return nil
}

func (e *editors) soFar() []acknowledgement {
	e.mu.Lock()
	defer e.mu.Unlock()
	return slices.Clip(e.acknowledged)
}

func (e *editors) allFailures() int64 { return e.failures[0].Load() + e.failures[1].Load() }

// awaitAcknowledged returns when one of these apis first acknowledged a call that was sent after a moment.
func (e *editors) awaitAcknowledged(after time.Time, apis ...int) time.Time {
	e.t.Helper()
	var found int
	awaitTrue(e.t, "an acknowledged change", func() bool {
		found = slices.IndexFunc(e.soFar(), func(a acknowledgement) bool { return a.sentAt.After(after) && slices.Contains(apis, a.api) })
		return found >= 0
	})
	return e.soFar()[found].doneAt
}

// stop lets each editor see its last change through, so that the log should have no change that went unacknowledged.
func (e *editors) stop() []acknowledgement {
	e.stopping.Store(true)
	e.editing.Wait()
	return e.soFar()
}

// assertLoggedOnce reads the log afresh, and checks that it has just these changes. It returns how many began a rollout.
func (c *chaos) assertLoggedOnce(acknowledged []acknowledgement) (rollouts int) {
	c.t.Helper()
	var want, got []string
	for _, a := range acknowledged {
		if want = append(want, a.operation+" "+a.label); a.label == "" {
			rollouts++
		}
	}
	for _, record := range c.events("NodeGroupUpdated") {
		var label string
		if updated := record.GetEvent().GetNodeGroupUpdated(); updated.GetAction() != v1.NodeGroupUpdated_RESTART {
			label = updated.GetLabels()[editLabel]
		}
		got = append(got, record.GetCommitId()+" "+label)
	}
	assert.ElementsMatch(c.t, want, got, "the changes that were acknowledged (A) and those in the log (B)")
	assert.Greater(c.t, rollouts, 1, "rollouts")
	return rollouts
}
