package replay

import (
	"fmt"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/drover-project/drover/internal/group"
	"github.com/drover-project/drover/internal/rules/admission"
	"github.com/drover-project/drover/internal/rules/invariant"
	"github.com/drover-project/drover/internal/rules/rollout"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

const scheduler = "scheduler"

// Kind is what a finding is about. JSON output shows it as it is.
type Kind string

// The kinds of finding. After Unfoldable there is no state to go on from.
const (
	Altered    Kind = "altered"
	Invariant  Kind = "invariant"
	Decision   Kind = "decision"
	Unfoldable Kind = "unfoldable"
)

// Finding is one thing that is wrong with one commit.
type Finding struct {
	Record

	Kind    Kind
	Message string
	// For a Decision, these are the events that only the log has, and that only this release decides.
	OnlyLogged, OnlyDecided []*v1.Event
}

// Tally counts what Verify has checked and found.
type Tally struct {
	Commits, Decisions, Findings int
	// Whole is true if Verify reached the end of the history.
	Whole bool
	// Start is the commit from which a trimmed history starts, or nil.
	Start *v1.Commit
}

// Verify checks each commit against the invariants, and each of the scheduler's against what this release decides on
// the same state at the same time. It continues from the logged state, so that one finding causes no follow-up findings.
func Verify(history History, found func(Finding)) (Tally, error) {
	var tally Tally
	var g *group.Group
	for record, err := range history {
		if err != nil {
			return tally, err
		}
		report := func(f Finding) {
			f.Record = record
			tally.Findings++
			found(f)
		}
		if record.Altered {
			report(Finding{Kind: Altered, Message: "the line does not match its checksum, so it was edited or damaged after the export"})
		}
		if record.State != nil {
			g, tally.Start = record.State, record.Commit
			continue
		}
		tally.Commits++
		before := g
		var broken []error
		err = catchPanic(func() (err error) {
			g, broken, err = invariant.Check(before, record.Commit)
			return err
		})
		for _, breach := range broken {
			report(Finding{Kind: Invariant, Message: breach.Error()})
		}
		if before != nil && isDecision(record.Commit) {
			tally.Decisions++
			if f, differs := decideAgain(before, record.Commit); differs {
				report(f)
			}
		}
		if err != nil {
			report(Finding{Kind: Unfoldable, Message: err.Error()})
			return tally, nil
		}
	}
	tally.Whole = true
	return tally, nil
}

// isDecision passes over ThresholdsChanged, which the scheduler copies from its configuration into a commit of its own.
func isDecision(commit *v1.Commit) bool {
	events := commit.GetEvents()
	return commit.GetService() == scheduler && (len(events) != 1 || events[0].GetThresholdsChanged() == nil)
}

func decideAgain(g *group.Group, commit *v1.Commit) (f Finding, differs bool) {
	var decided []*v1.Event
	logged := commit.GetEvents()
	loggedKeys := comparisonKeys(logged)
	err := catchPanic(func() error {
		// The scheduler would ask for that many nodes.
		if g.Target() > admission.MaxNodes {
			return fmt.Errorf("the target is above %d nodes", admission.MaxNodes)
		}
		for decided = range rollout.Decisions(g, commit.GetTime().AsTime(), logged) {
			if len(decided) > len(logged) && overflows(decided[:len(logged)+1]) {
				decided = decided[:len(logged)]
			}
			if differs = !slices.Equal(loggedKeys, comparisonKeys(decided)); !differs {
				break
			}
		}
		return nil
	})
	if err != nil {
		return Finding{Kind: Decision, Message: "this release can't decide here, because " + err.Error()}, true
	}
	if !differs {
		return Finding{}, false
	}
	decidedKeys := comparisonKeys(decided)
	f = Finding{
		Kind: Decision, Message: "this release decides otherwise",
		OnlyLogged: except(logged, loggedKeys, decidedKeys), OnlyDecided: except(decided, decidedKeys, loggedKeys),
	}
	if len(f.OnlyLogged)+len(f.OnlyDecided) == 0 {
		f.Message = "this release decides the same events in another order"
	}
	return f, true
}

// overflows reports whether a writer may have had to leave the last event to its next commit.
func overflows(events []*v1.Event) bool {
	// An export may have shortened a message, or a release reworded it.
	const leeway = 1 << 10
	size := 0
	for _, event := range events {
		size += group.SizeOf(event)
	}
	return size > group.MaxCommitBytes-leeway
}

// comparisonKeys returns a key for each event. It leaves out the prose, since a reworded event is the same decision.
func comparisonKeys(events []*v1.Event) []string {
	keys := make([]string, len(events))
	for i, event := range events {
		event = proto.CloneOf(event)
		switch e := group.Payload(event).(type) {
		case *v1.RolloutHalted:
			if e.GetHalt() != nil {
				e.Halt.Message = ""
			}
		case *v1.NodeReinstated:
			e.Reason = ""
		case *v1.RemovalCalledOff:
			e.Reason = ""
		case *v1.NodeRequested:
			e.Choice = ""
		case *v1.SwapEnded:
			if e.GetFailure() != "" {
				e.Failure = "given up"
			}
		}
		wire, _ := proto.MarshalOptions{Deterministic: true}.Marshal(event)
		keys[i] = string(wire)
	}
	return keys
}

// except returns the events whose keys are not among the others. Each of the others cancels only one event.
func except(events []*v1.Event, keys, others []string) (left []*v1.Event) {
	unused := map[string]int{}
	for _, key := range others {
		unused[key]++
	}
	for i, key := range keys {
		if unused[key]--; unused[key] < 0 {
			left = append(left, events[i])
		}
	}
	return left
}
