package simulation

import (
	"cmp"
	"flag"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/drover-project/drover/internal/engine/view"
	"github.com/drover-project/drover/internal/explain/history"
	"github.com/drover-project/drover/internal/explain/replay"
	"github.com/drover-project/drover/internal/explain/why"
	"github.com/drover-project/drover/internal/group"
	v1 "github.com/drover-project/drover/pkg/api/v1"
	"github.com/drover-project/drover/pkg/provider"
)

const bigger = "template: {resources: {platform: cpu-e2, preset: 8vcpu-32gb}}"

var showWhy = flag.Bool("show-why", false, "log every explanation, to read them as a user would")

func explain(t *testing.T, commits []*v1.Commit, question why.Question) (*v1.Explanation, string) {
	t.Helper()
	e, err := why.Explain(question, func(yield func(replay.Record, error) bool) {
		for _, commit := range commits {
			if !yield(replay.Record{Commit: commit}, nil) {
				return
			}
		}
	})
	require.NoError(t, err)
	text := e.GetSummary() + "\n"
	for _, wait := range e.GetWaitingFor() {
		text += fmt.Sprintf("  [%s] %s\n", wait.GetCode(), wait.GetMessage())
	}
	for _, step := range e.GetSteps() {
		text += fmt.Sprintf("  %s %s\n", step.GetTime().AsTime().Format(time.TimeOnly), step.GetMessage())
	}
	if *showWhy {
		t.Log("\n" + text)
	}
	return e, text
}

// tells checks that the node's explanation starts with its name and the first part, and has the others in their order.
// A * stands for anything within a line.
func (p *pool) tells(node string, parts ...string) *v1.Explanation {
	p.Helper()
	p.pass(0)
	e, text := explain(p.T, p.commits(p.view.Get(p.id)), why.Question{Node: node, Now: time.Now()})
	pattern := "^" + node + " "
	for _, part := range parts {
		pattern += strings.ReplaceAll(regexp.QuoteMeta(part), `\*`, ".*") + "(?s:.*)"
	}
	assert.True(p, regexp.MustCompile(pattern).MatchString(text), "want %q in:\n%s", parts, text)
	return e
}

// oldestFirst is the order in which a rollout takes the nodes.
func (p *pool) oldestFirst() []string {
	var names []string
	for _, n := range slices.SortedFunc(slices.Values(p.state().Nodes), group.ByAge) {
		names = append(names, n.Name)
	}
	return names
}

func (p *pool) newest() string { return p.oldestFirst()[len(p.state().Nodes)-1] }

func TestWhyTellsARolloutFromBothEnds(t *testing.T) {
	scenario(t, func(w *world) {
		web := w.ready("web", "fixed_node_count: 2")
		old := web.oldestFirst()
		web.tells(old[0], "is in service, and waits for nothing. It was made because a user created the group with 2 nodes.")
		web.apply("fixed_node_count: 2, " + bigger)
		w.pass(10 * time.Second)
		first := web.newest()
		web.tells(old[1], "is to be replaced, and waits for its turn (max_surge is 1 and max_unavailable is 0), behind "+first+
			", which waits for its startup to finish (its machine has yet to join the cluster). It is outdated because")
		web.tells(first, "has been starting for 10s, and waits for its startup to finish (its machine has yet to join")

		web.must(w.api.PauseRollout(w.Context(), &v1.RolloutRequest{Id: web.id}))
		w.pass(time.Hour)
		web.tells(old[1], "is to be replaced, and waits for the end of the pause (a user paused the rollout at ", "[RolloutPaused] *`drover rollout resume web`", "Has waited 1h for the end of the pause")
		web.resume()
		web.converge()
		second := web.newest()
		const change = `a user changed spec.template.resources.preset from "4vcpu-16gb" to "8vcpu-32gb" (revision 2)`
		e := web.tells(old[1], "was deleted because it was outdated: "+change, second+" took over from it",
			"Marked outdated", "Waited 10s for its turn", "A user paused", "Waited 1h for the end of the pause", "A user resumed", "Waited 40s for its turn",
			"Retired (outdated), once "+second+" had become available", "Machine deleted")
		assert.True(w, e.GetGone())
		assert.Empty(w, e.GetWaitingFor())
		web.tells(second, "is in service*because "+change+". It took over from "+old[1], "Ready and available, 40s after its request")

		web.delete(false)
		web.converge()
		web.tells(second, "was deleted because a user deleted the group.")
	})
}

func TestWhyTellsARolloutThatDeletesFirstAndIsUndone(t *testing.T) {
	scenario(t, func(w *world) {
		web := w.ready("web", "fixed_node_count: 3, strategy: {max_surge: 0, max_unavailable: 1}")
		old := web.oldestFirst()
		web.roll()
		w.pass(10 * time.Second)
		fresh := web.newest()
		web.tells(old[0], "was deleted because it was outdated: a user ran `drover rollout restart`*"+fresh+" was requested in its place")
		web.tells(fresh, "has been starting*because "+old[0]+" was retired (outdated) after a user ran")
		web.undo()
		web.converge()
		web.tells(old[2], "is in service", "Marked outdated", "took the group back to revision 1", "No longer outdated")
		web.tells(fresh, "was deleted because it was outdated: a user took the group back to revision 1")
	})
}

func TestWhyNamesWhatBlocksADrain(t *testing.T) {
	scenario(t, func(w *world) {
		web := w.ready("web", "fixed_node_count: 2")
		w.deploy("db", 2, oneToANode)
		w.budget("db", 0)
		old := web.oldestFirst()
		web.roll()
		w.pass(bootTime + time.Hour)
		const held = "pod default/db-* is held by disruption budget default/db"
		web.tells(old[0], "has been draining for 1h, and waits for its drain to be unblocked ("+held, "[DrainBlocked] *set strategy.drain_timeout", "Drain blocked: "+held)
		web.tells(old[1], "is to be replaced*behind "+old[0]+", which waits for its drain to be unblocked ("+held)

		web.apply("fixed_node_count: 2, strategy: {drain_timeout: 1h5m}")
		web.await("NodeDeleted")
		web.tells(old[0], "was deleted*Its drain timed out, and Drover deleted 1 pod (pod default/db-* was held by", "spec.strategy.drain_timeout", "Drain timed out after 2h5m")

		web.apply("fixed_node_count: 2, strategy: {drain_timeout: 5m, on_drain_timeout: HALT}")
		web.await("NodeUncordoned")
		web.tells(old[1], "is to be replaced, and waits for the end of the halt (the drain of "+old[1]+" timed out", "[RolloutHalted] *undo web", "none was deleted", "Retirement called off")
	})
}

func TestWhyTellsOfQuotaAndOfNodesThatFailToStart(t *testing.T) {
	scenario(t, func(w *world) {
		web := w.ready("web", "fixed_node_count: 1")
		old := web.newest()
		web.refuse(provider.ErrQuota)
		web.roll()
		w.pass(20 * time.Minute)
		refused := web.newest()
		web.tells(old, "is to be replaced, and waits for quota (*).", "[QuotaExceeded] *raise the quota")
		web.tells(refused, "has no machine yet, and waits for quota (*).", "There is no quota* times in ")

		web.apply("fixed_node_count: 1, " + bigger)
		w.pass(time.Minute)
		web.tells(refused, "was deleted because it had no machine yet when a user changed spec.template.resources.preset")

		web.refuse(provider.ErrInvalid)
		web.await("RolloutHalted")
		retired := web.events("NodeRetired")
		web.tells(retired[len(retired)-1].GetNode(), "was deleted because it failed to start: the provider calls its machine invalid")
		web.tells(old, "is to be replaced, and waits for the end of the halt (the provider calls revision 3 invalid", "Waited 20m for quota")
	})
}

func TestWhyGoesBackToTheChangeWhoseRollBackWasEnded(t *testing.T) {
	scenario(t, func(w *world) {
		const spec = "fixed_node_count: 1, strategy: {on_failure: ROLL_BACK}, "
		web := w.ready("web", spec)
		old := web.newest()
		web.refuse(provider.ErrInvalid)
		web.apply(spec + bigger)
		web.await("NodeGroupSettled")
		w.cloud.onCreate(nil)
		web.resume()
		web.converge()
		web.tells(old, "was deleted because it was outdated: a user changed *(revision 2), and its roll-back ended when a user resumed the rollout", "The rollout halted", "No longer outdated")
	})
}

func TestWhyTellsOfRepairAndPreemption(t *testing.T) {
	scenario(t, func(w *world) {
		web := w.ready("web", "fixed_node_count: 3, "+deadlockRule("RESTART"))
		nodes := web.oldestFirst()
		w.setReady("False", nodes[0])
		w.pass(time.Minute)
		e := web.tells(nodes[0], "has been unhealthy for 1m (Ready=False), and waits for its recovery or its repair", "`drover replace "+nodes[0]+"`")
		assert.Equal(w, 4*time.Minute, time.Until(e.GetWaitingFor()[0].GetUntil().AsTime()))
		web.await("NodeDeleted")
		web.converge()
		web.tells(nodes[0], "was deleted because it needed repair: Ready=False for 5m0s.")
		web.tells(web.newest(), "is in service*because "+nodes[0]+" was retired (due for repair: Ready=False for 5m0s)")

		require.NoError(w, w.cloud.SetCondition(w.Context(), nodes[1], deadlock, "True"))
		web.await("NodeRestarted")
		web.converge()
		web.tells(nodes[1], "is in service*last restarted at * because it needed repair: KernelDeadlock=True for 3m0s.", "Back from its restart after 40s")

		require.NoError(w, w.cloud.Preempt(nodes[2]))
		w.pass(10 * time.Minute)
		web.tells(nodes[2], "was deleted because the provider preempted its machine")
	})
}

func TestWhyTellsOfTheBrake(t *testing.T) {
	scenario(t, func(w *world) {
		web := w.ready("web", "fixed_node_count: 4")
		nodes := web.oldestFirst()
		w.setReady("Unknown", nodes...)
		w.pass(time.Hour)
		web.tells(nodes[0], "has been unhealthy for 1h*waits for the repair brake to be lifted (* nodes of *unhealthy at once)", "[RepairBraked] *`drover replace ")
		web.must(w.api.ReplaceNode(w.Context(), &v1.NodeRequest{Name: nodes[0]}))
		web.await("NodeDeleted")
		web.tells(nodes[0], "was deleted because a user asked for it to be replaced", "Waited 1h for the repair brake")
	})
}

func TestWhyTellsOfMaintenanceAndTheWindow(t *testing.T) {
	scenario(t, func(w *world) {
		web := w.ready("web", `fixed_node_count: 2, maintenance: {window: {start_time: "22:00"}}`)
		w.skipTo(utc("01-01 20:00"))
		nodes := web.oldestFirst()
		web.notify(utc("01-01 21:30"), nodes[0])
		e := web.tells(nodes[0], "is to be maintained, and waits for the maintenance window*due by 2000-01-01 21:30:00 UTC", "`drover maintain ")
		assert.Equal(w, utc("01-01 20:30"), e.GetWaitingFor()[0].GetUntil().AsTime())
		web.await("NodeDeleted")
		web.tells(nodes[0], "was deleted because the provider gave notice of maintenance on its host")
		web.tells(web.newest(), "is in service*notice of maintenance on "+nodes[0]+"'s host*took over from "+nodes[0])

		web.roll()
		e = web.tells(nodes[1], "is to be replaced, and waits for the maintenance window", "--now`")
		assert.Equal(w, utc("01-01 22:00"), e.GetWaitingFor()[0].GetUntil().AsTime())
		web.converge()
		web.tells(nodes[1], "was deleted because it was outdated", "Waited 1h29m for the maintenance window")
	})
}

func TestWhyTellsWhoChoseTheSize(t *testing.T) {
	scenario(t, func(w *world) {
		auto := w.ready("auto", startingAt(0, "min_node_count: 0"))
		w.deploy("shop", 1, oneToANode)
		w.awaitServing("shop", 1)
		node := auto.newest()
		auto.tells(node, "is in service*the autoscaler raised the target from 0 to 1 for 1 pending pod: default/shop-")
		w.deploy("shop", 0, oneToANode)
		auto.await("NodeDeleted")
		auto.tells(node, "was deleted because the autoscaler found it unneeded (under 50% requested for 10m0s), and lowered the target from 1 to 0")

		web := w.ready("web", "fixed_node_count: 1")
		first := web.newest()
		web.apply("fixed_node_count: 2")
		web.converge()
		web.tells(web.newest(), "is in service*because a user scaled the group from 1 to 2 nodes")
		web.apply("fixed_node_count: 1, deletion_policy: ABANDON")
		web.converge()
		web.tells(first, "was deleted because a user scaled the group from 2 to 1 node.")
		last := web.newest()
		web.delete(false)
		web.await("NodeGroupDeleted")
		web.tells(last, "runs on without a group because a user deleted the group")
	})
}

func TestWhyTellsOfStraysAndOfARestore(t *testing.T) {
	scenario(t, func(w *world) {
		web := w.ready("web", "fixed_node_count: 1")
		swept := web.leak("swept0", "test", false)
		web.await("StrayMachineFound")
		web.tells(swept, "is a stray", "[StrayMachine]")
		web.await("StrayMachineCleared")
		assert.True(w, web.tells(swept, "was deleted by the sweep").GetGone())

		old, restore := web.newest(), w.backUp()
		web.must(w.api.ReplaceNode(w.Context(), &v1.NodeRequest{Name: old}))
		web.converge()
		fresh := web.newest()
		restore()
		web.tells(old, "is forgotten: after a restore, it turned out to have no machine")
		web.tells(fresh, "*waits for the end of the hold after a restore*adopted", "[Restored] *`drover rollout resume web`", "restored from a backup", "Adopted at revision 1")
		web.resumeUnharmed()
		web.tells(fresh, "is in service, and waits for nothing", "Waited * for the end of the hold")
	})
}

var brokenWords = regexp.MustCompile(`%!|<nil>|does not show|does not know the event|  \S*  |(because|waits for|when|:) ?[.,;\n]|\(\)|[ (]\d{4,}d`)

// requireExplained asks about every node that a group has ever named: at the end, and at one of its own events.
func (s *story) requireExplained() {
	for _, entry := range s.entries() {
		s.requireAllExplained(entry)
	}
}

func (s *story) requireAllExplained(entry *view.Entry) {
	commits, indexed, versions := s.commits(entry), s.indexed(entry), map[string][]uint64{}
	for _, commit := range commits {
		for _, event := range commit.GetEvents() {
			if event.GetNode() != "" {
				versions[event.GetNode()] = append(versions[event.GetNode()], commit.GetVersion())
			}
		}
	}
	for node, own := range versions {
		for _, version := range []uint64{0, own[len(own)*2/3]} {
			e, text := explain(s.T, commits, why.Question{Node: node, Version: version})
			s.requireSameWithIndex(e, indexed.Until(history.Place{Version: cmp.Or(version, entry.Group.Version), Sequence: entry.Sequence}), why.Question{Node: node, Version: version})
			require.True(s, strings.HasPrefix(e.GetSummary(), node+" "), text)
			require.Empty(s, brokenWords.FindString(text), text)
			require.True(s, slices.IsSortedFunc(e.GetSteps(), func(a, b *v1.ExplanationStep) int { return cmp.Compare(a.GetVersion(), b.GetVersion()) }), text)
			atRest := e.GetGone() || e.GetNode().GetPhase() == v1.Node_READY || e.GetNode().GetPhase() == v1.Node_HELD_BACK
			require.True(s, atRest || len(e.GetWaitingFor()) > 0, text)
			if !strings.Contains(text, "stray") {
				require.NotRegexp(s, "^(Requested|Adopted)", e.GetSteps()[0].GetMessage(), "no first cause in:\n%s", text)
				require.LessOrEqual(s, e.GetSteps()[0].GetVersion(), own[0], text)
			}
		}
	}
}
