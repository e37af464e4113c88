package group

import (
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	v1 "github.com/drover-project/drover/pkg/api/v1"
)

// sampleWait words a kind for a group and a node that have the data of every kind.
func sampleWait(code WaitCode) Wait {
	n := &Node{
		Name: "NODE", Revision: 1, Machine: MachineRunning, JoinWarning: "there was no DNS", Stall: "the provider is down",
		Missing: &v1.MachineMissing{Brake: "all machines are missing"},
		Drain:   Drain{Blocker: &v1.DrainBlocked{Kind: v1.DrainBlocked_BUDGET, Pod: "shop/db-0", Budget: "shop/db"}},
		Hooks:   Hooks{Current: &v1.HookStarted{Name: "NAME"}, Failed: &v1.HookFinished{Name: "NAME", Result: v1.HookFinished_FAILED}},
	}
	g := &Group{
		Name: "GROUP", Spec: &v1.NodeGroupSpec{Size: &v1.NodeGroupSpec_Autoscaling{Autoscaling: &v1.NodeGroupAutoscalingSpec{}}},
		Revisions: []Revision{{Revision: &v1.Revision{Number: 1}}}, Halt: &v1.Halt{Message: "nodes failed"}, RollingOut: true, WindowOpensAt: time.Unix(1, 0),
		Watch: WorkloadWatch{Unhealthy: []*v1.UnhealthyWorkload{{Name: "Deployment shop/web", Detail: "0 of 1 pod ready"}}},
		Swap:  &Swap{SwapStarted: &v1.SwapStarted{}},
		Claim: &v1.DisruptionsClaimed{Count: 1, Limit: 2}, Finalizing: []FinalizingNode{{Name: n.Name, Finalizers: []string{"example.com/keep"}}},
	}
	if code.kind().duringHold {
		g.Hold = &Hold{}
	}
	return g.WithNodes([]*Node{n}).Wait(code, n)
}

func TestEveryKindOfWaitHasASeverityAndAWording(t *testing.T) {
	seen := map[WaitCode]bool{}
	for _, kind := range waitKinds {
		w := sampleWait(kind.Code)
		assert.Regexp(t, "^([A-Z][a-z]*)+$", string(w.Code))
		assert.False(t, seen[w.Code], "%s is in the table twice", w.Code)
		seen[w.Code] = true
		assert.Contains(t, []v1.Wait_Severity{routine, needsPerson}, w.Proto().GetSeverity(), w.Code)
		assert.NotEmpty(t, w.Subject, w.Code)
		assert.NotEmpty(t, w.Cause, w.Code)
		assert.True(t, strings.HasSuffix(w.Proto().GetMessage(), w.Advice), w.Code)
		if w.Severity == needsPerson {
			assert.False(t, w.Transient, "`get` would hide %s", w.Code)
			// OnResume is listed below Restored, which has the advice. GroupStopped quotes an error.
			assert.True(t, w.Advice != "" || w.Code == "OnResume" || w.Code == WaitGroupStopped, "%s has no way out", w.Code)
		}
	}
	for class := range v1.MachineFailed_Class_name {
		assert.True(t, seen[ProviderFailure(v1.MachineFailed_Class(class)).Code], "class %d has no wait", class)
	}
}

func TestTheDocsListEveryKindOfWaitWithItsSeverityAndWayOut(t *testing.T) {
	page, err := os.ReadFile("../../docs/waits.md")
	require.NoError(t, err)
	rows := regexp.MustCompile("(?m)^\\| `([A-Z]\\w+)` \\| (.+) \\| .+ \\|(.*) \\|$").FindAllStringSubmatch(string(page), -1)
	require.Len(t, rows, len(waitKinds))
	severities := map[v1.Wait_Severity]string{routine: "Routine", needsPerson: "Needs a person"}
	for i, kind := range waitKinds {
		code, severity, wayOut := rows[i][1], rows[i][2], rows[i][3]
		require.Equal(t, string(kind.Code), code, "the rows are in the order of the table")
		assert.Equal(t, severities[kind.Severity], severity, code)
		assert.Contains(t, strings.ToLower(wayOut), strings.ToLower(sampleWait(kind.Code).Advice), code)
	}
}

func TestARoutineWaitNeedsAPersonOnceDroverCannotEndIt(t *testing.T) {
	seenReady := time.Unix(1, 0)
	for code, worsen := range map[WaitCode]func(*Group, *Node){
		WaitMatchingNodes:  func(g *Group, _ *Node) { g.Adoption.Error = "forbidden" },
		WaitTenancyPending: func(g *Group, _ *Node) { g.TenancyError = "forbidden" },
		WaitNodeNotReady:   func(_ *Group, n *Node) { n.ReadySince = seenReady },
		WaitStrayMachine:   func(g *Group, n *Node) { g.Strays = []Stray{{Name: n.Name, HasNode: true}} },
	} {
		g, n := &Group{}, &Node{Name: "a", Machine: MachineRunning, EverAvailable: true}
		assert.Equal(t, routine, g.Wait(code, n).Severity, code)
		worsen(g, n)
		assert.Equal(t, needsPerson, g.Wait(code, n).Severity, code)
	}
}

func TestAProviderErrorNeedsAPersonOnlyOnceItRepeats(t *testing.T) {
	for rounds, want := range map[int]v1.Wait_Severity{1: routine, 2: needsPerson} {
		g := &Group{Revisions: []Revision{{Revision: &v1.Revision{Number: 1}}}, Backoffs: []Backoff{{Class: v1.MachineFailed_PASSING, Message: "503", Rounds: rounds}}}
		assert.Equal(t, want, g.Wait("ProviderError", nil).Severity, rounds)
	}
}
