package loop_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"

	"github.com/drover-project/drover/internal/engine/loop"
	"github.com/drover-project/drover/internal/group"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

func TestAnEffectRunsOnlyWhileItsGuardHoldsAtTheHeadOfTheLog(t *testing.T) {
	for name, test := range map[string]struct {
		meanwhile proto.Message
		runs      bool
	}{
		"another change":       {&v1.ThresholdsChanged{}, true},
		"the guard's opposite": {&v1.RolloutPaused{}, false},
		"a hold":               {&v1.NodeGroupRestored{}, false},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var s *stage
				var armed, ran bool
				s = newStage(t, func(step *loop.Step) {
					if !armed {
						return
					}
					// Somebody commits between the decision and its effect.
					if step.Group.Version == 1 {
						entry := s.view.Get("web")
						assert.NoError(t, s.view.Write(t.Context(), entry, entry.NextCommit("race", time.Now(), []*v1.Event{group.NewEvent("", test.meanwhile)})))
					}
					notPaused := loop.IfGroup(func(g *group.Group) bool { return !g.Paused || g.OnHold() })
					outcome := loop.Do(step, key, "", notPaused, func(context.Context) error { ran = true; return nil })
					assert.NoError(t, outcome.Err, "being overtaken is no failure to report")
				})
				armed = true
				s.Wake("web")
				s.pass(time.Minute)
				require.Equal(t, test.runs, ran)
			})
		})
	}
}

func TestAnEffectNeedsAGuardOrAReason(t *testing.T) {
	for _, none := range []loop.Guard{{}, loop.Unguarded(""), loop.IfGroup(nil)} {
		assert.PanicsWithValue(t, "the effect has no guard, and no reason to need none: create", func() {
			loop.Do(&loop.Step{}, key, "", none, func(context.Context) error { return nil })
		})
	}
}
