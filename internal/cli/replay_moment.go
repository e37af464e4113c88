package cli

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/drover-project/drover/internal/cli/screen"
	"github.com/drover-project/drover/internal/export"
	"github.com/drover-project/drover/internal/group"
	"github.com/drover-project/drover/internal/history"
	"github.com/drover-project/drover/internal/replay"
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
	// readMoment looks ahead.
	switch dated, onClock := strings.Count(text, "-") > 1, strings.Contains(text, ":"); {
	case dated || !at.After(now):
	case onClock:
		at = at.AddDate(0, 0, -1)
	default:
		at = now.Add(-at.Sub(now))
	}
	return replay.Moment{Time: at}, nil
}

func (r *replaying) showAt(commits replay.History) error {
	step, laterErr := replay.At(commits, r.moment)
	if step.Group == nil {
		return laterErr
	}
	if exported := r.header.ExportedAt; !exported.IsZero() && r.moment.Time.After(exported) {
		r.stderr.Linef("warning: the file was exported at %s, and has nothing of what happened later", exactly(exported))
	}
	return cmp.Or(step.Try(func() error {
		if r.format != formatTable {
			return r.show(momentOf(step), nil)
		}
		p := newPast(r.call, step, cmp.Or(r.moment.Time, step.Time()))
		p.printCommit("")
		p.printState()
		p.printSpec()
		p.printAllNodes()
		p.describeEvents(p.aged)
		return nil
	}), laterErr)
}

// momentOf returns a copy of what the API answers for the step.
func momentOf(step replay.Step) *v1.Moment {
	moment := proto.CloneOf(history.Moment(step.Group, step.Commit))
	if template := moment.GetNodeGroup().GetSpec().GetTemplate(); template.GetCloudInitUserData() != "" {
		template.CloudInitUserData = export.Redacted
	}
	return moment
}

// past prints a group as `describe` and `nodes` would have at an earlier time.
type past struct {
	*call
	replay.Step

	now time.Time
	// aged and nodes have each time that is shown as an age moved on by ago, so that it is as old today as it was then.
	aged  *v1.NodeGroup
	nodes []*v1.Node
	ago   time.Duration
}

func newPast(c *call, step replay.Step, now time.Time) *past {
	moment := momentOf(step)
	p := &past{call: c, Step: step, now: now, aged: moment.GetNodeGroup(), nodes: moment.GetNodes(), ago: time.Since(now)}
	ages := []*timestamppb.Timestamp{p.aged.GetMetadata().GetCreatedAt(), p.aged.GetStatus().GetOperation().GetCreatedAt()}
	for _, event := range p.aged.GetStatus().GetEvents() {
		ages = append(ages, event.GetFirstOccurredAt(), event.GetLastOccurrence().GetOccurredAt())
	}
	for _, n := range p.nodes {
		ages = append(ages, n.GetRequestedAt())
	}
	for _, at := range ages {
		if at != nil {
			moved := timestamppb.New(at.AsTime().Add(p.ago))
			at.Seconds, at.Nanos = moved.GetSeconds(), moved.GetNanos()
		}
	}
	return p
}

func (p *past) printCommit(outOf string) {
	p.stdout.Linef("Version %d%s, by %s at %s:", p.Group.Version, outOf, group.Author(p.Commit), exactly(p.Time()))
	p.printEvents(indent, p.Commit.GetEvents())
	p.stdout.Linef("")
}

func (c *call) printEvents(prefix string, events []*v1.Event) {
	for _, event := range events[:min(len(events), shownEvents)] {
		c.stdout.Linef("%s%s: %s", prefix, strings.TrimSpace(group.TypeOf(event)+" "+event.GetNode()), group.Describe(event))
	}
	if more := len(events) - shownEvents; more > 0 {
		c.stdout.Linef("%sand %s", prefix, screen.Plural(more, "more event"))
	}
}

func (p *past) printState() {
	metadata, status := p.aged.GetMetadata(), p.aged.GetStatus()
	nodes := fmt.Sprintf("%d wanted, %d in the group, %d ready, %d available, %d outdated", status.GetTargetNodeCount(),
		status.GetNodeCount(), status.GetReadyNodeCount(), status.GetAvailableNodeCount(), status.GetOutdatedNodeCount())
	if spares := status.GetHeldBackNodeCount(); spares > 0 {
		nodes += fmt.Sprintf(", %d held back", spares)
	}
	state := word(status.GetState())
	if p.Group.Deleted {
		state = "Deleted"
	}
	p.printFields("", "", []field{
		{"Name", metadata.GetName()},
		{"Cluster", metadata.GetParentId()},
		{"ID", metadata.GetId()},
		{"Description", p.aged.GetSpec().GetDescription()},
		{"Labels", pairs(metadata.GetLabels())},
		{"Created", fmt.Sprintf("%s (%s ago)", p.Group.CreatedAt.In(time.Local).Format(time.RFC3339), screen.Age(metadata.GetCreatedAt()))},
		{"State", state},
		{"Rollout", rolloutWord(status)},
		{"Nodes", nodes},
		{"Version", status.GetVersion()},
		{"Last change", describeOperation(status.GetOperation())},
	})
	p.heading("Waiting for")
	waits := waitsOf(p.aged)
	// What waitsOf adds derives from an aged time.
	for _, added := range waits[len(status.GetWaitingFor()):] {
		added.Until = timestamppb.New(added.GetUntil().AsTime().Add(-p.ago))
	}
	if p.printLines(screen.WaitsAt(waits, p.now)); len(waits) == 0 {
		p.stdout.Linef("%snothing", indent)
	}
}

func (p *past) printSpec() {
	spec := p.aged.GetSpec()
	p.describeTemplate(spec.GetTemplate(), p.Group.Current().Revision)
	p.describeStrategy(p.aged)
	p.describeAutoscaling(p.Group)
	p.describeRepair(p.aged)
	if m := spec.GetMaintenance(); m != nil {
		window := windowFields(m.GetWindow(), p.now)
		for i, f := range window {
			// This counts from today.
			window[i].value, _, _ = strings.Cut(f.value, " (in ")
		}
		p.printFields("Maintenance", indent, slices.Concat([]field{
			{"policy", fmt.Sprintf("%s (a node is %s)", m.GetPolicy(), maintenanceEffects[m.GetPolicy()])},
			{"interval", intervalEffects[m.GetInterval()]},
		}, window))
	}
	if tenancy := p.Group.Tenancy(); tenancy.Project != "" {
		p.printFields("Tenancy", indent, []field{
			{"project", tenancy.Project},
			{"share_type", spec.GetShareSettings().GetShareType().String()},
			{"Open to", cmp.Or(strings.Join(tenancy.Namespaces, ", "), "any namespace whose pods tolerate the project's taint")},
		})
	}
}

// printAllNodes leaves none out, since no other command lists the nodes of then.
func (p *past) printAllNodes() {
	if len(p.nodes) > 0 {
		slices.SortStableFunc(p.nodes, func(a, b *v1.Node) int { return cmp.Compare(concern(b), concern(a)) })
		p.heading("Nodes")
		p.printNodes(indent, p.nodes)
	}
}
