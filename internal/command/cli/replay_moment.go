package cli

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/drover-project/drover/internal/explain/history"
	"github.com/drover-project/drover/internal/explain/replay"
	"github.com/drover-project/drover/internal/group"
	"github.com/drover-project/drover/internal/rules/admission"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

const shownEvents = 10

// parsePast reads a version or a time. A duration means that long ago, and a time without a date is the last such.
func parsePast(text string, now time.Time) (replay.Moment, error) {
	text = strings.TrimSpace(text)
	if version, err := strconv.ParseInt(text, 10, 64); err == nil {
		if version < 1 {
			return replay.Moment{}, fmt.Errorf("%d is no version, since they count from 1", version)
		}
		return replay.Moment{Version: uint64(version)}, nil
	}
	at, ok := readMoment(text, now)
	if !ok {
		return replay.Moment{}, fmt.Errorf("%.80q is neither a version nor a time; use a number such as 120, a time such as 03:10 or 2026-12-24T03:10Z, or 90m for that long ago", text)
	}
	// readMoment reads a duration or a time of day as being in the future, so move it into the past.
	switch dated, onClock := strings.Count(text, "-") > 1, strings.Contains(text, ":"); {
	case dated || !at.After(now):
	case onClock:
		at = at.AddDate(0, 0, -1)
	default:
		at = now.Add(-at.Sub(now))
	}
	return replay.Moment{Time: at}, nil
}

func (r *replayRun) showAt(commits replay.History) error {
	step, laterErr := replay.At(commits, r.moment)
	if step.Group == nil {
		return laterErr
	}
	if exported := r.header.ExportedAt; !exported.IsZero() && r.moment.Time.After(exported) {
		r.stderr.Linef("warning: the file was exported at %s, and has nothing of what happened later", preciseTime(exported))
	}
	return cmp.Or(step.Try(func() error {
		if r.format != formatTable {
			return r.show(momentOf(step), nil)
		}
		p := newPastView(*r.call, step, cmp.Or(r.moment.Time, step.Time()))
		p.printCommit("")
		p.printState()
		p.printSpec()
		p.printAllNodes()
		p.describeEvents(p.moment.GetNodeGroup())
		return nil
	}), laterErr)
}

// momentOf returns a copy of what the API answers for the step.
func momentOf(step replay.Step) *v1.Moment {
	moment := proto.CloneOf(history.Moment(step.Group, step.Commit))
	admission.RedactUserData(moment.GetNodeGroup().GetSpec().GetTemplate())
	return moment
}

// pastView prints a group as `describe` and `nodes` would have at an earlier time.
type pastView struct {
	*call
	replay.Step

	moment *v1.Moment
}

func newPastView(c call, step replay.Step, now time.Time) *pastView {
	c.clock.StoppedAt = now
	return &pastView{call: &c, Step: step, moment: momentOf(step)}
}

func (p *pastView) printCommit(outOf string) {
	p.stdout.Linef("Version %d%s, by %s at %s:", p.Group.Version, outOf, group.Author(p.Commit), preciseTime(p.Time()))
	p.printEvents(indent, p.Commit.GetEvents())
	p.stdout.Linef("")
}

func (c *call) printEvents(prefix string, events []*v1.Event) {
	for _, event := range events[:min(len(events), shownEvents)] {
		c.stdout.Linef("%s%s: %s", prefix, group.Join(group.TypeOf(event), " ", event.GetNode()), group.Describe(event))
	}
	if more := len(events) - shownEvents; more > 0 {
		c.stdout.Linef("%sand %s", prefix, group.Plural(more, "more event"))
	}
}

func (p *pastView) printState() {
	state := camelCase(p.moment.GetNodeGroup().GetStatus().GetState())
	if p.Group.Deleted {
		state = "Deleted"
	}
	p.describeState(p.moment.GetNodeGroup(), state, "")
}

func (p *pastView) printSpec() {
	g := p.moment.GetNodeGroup()
	p.describeTemplate(g, p.Group.Current().Revision)
	p.describeStrategy(g)
	p.describePolicies(g)
}

// printAllNodes lists every node, since `drover nodes` can't show the past.
func (p *pastView) printAllNodes() {
	p.describeNodes(p.moment.GetNodeGroup(), p.moment.GetNodes(), len(p.moment.GetNodes()))
}
