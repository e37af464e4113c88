package why

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/drover-project/drover/internal/group"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

const (
	changesInClause = 2
	changesInStep   = 12
)

// fact is one event at its place in the log. The zero one stands for none.
type fact struct {
	commit *v1.Commit
	index  int
	// from and to are the group's target before and after it.
	from, to int
	// retired is, for a retirement, the node as it was.
	retired *group.Node
}

func (f fact) exists() bool     { return f.commit != nil }
func (f fact) event() *v1.Event { return f.commit.GetEvents()[f.index] }
func (f fact) at() time.Time    { return f.commit.GetTime().AsTime() }

func (f fact) who() string {
	if f.commit.GetUser() == group.AnonymousUser {
		return "a user"
	}
	return group.Author(f.commit)
}

// clause says what happened, in short, to follow "because". Subject is the node that is being explained.
func (f fact) clause(subject string) string {
	node, its := f.event().GetNode(), f.event().GetNode()+"'s"
	if node == subject {
		node, its = "it", "its"
	}
	switch e := group.Payload(f.event()).(type) {
	case *v1.NodeGroupCreated:
		text := fmt.Sprintf("%s created the group with %s", f.who(), group.Plural(f.to, "node"))
		if e.GetSpec().GetAdopt() != nil {
			text += ", and with adopt.node_selector"
		}
		return text
	case *v1.NodeGroupUpdated:
		return f.update(e, changesInClause)
	case *v1.DeletionRequested:
		return f.deletion(e)
	case *v1.RolloutPaused:
		return f.who() + " paused the rollout"
	case *v1.RolloutResumed:
		if e.GetIgnoreWindow() {
			return f.who() + " resumed the rollout, without regard to the maintenance window"
		}
		return f.who() + " resumed the rollout"
	case *v1.RolloutHalted:
		return "the rollout halted: " + e.GetHalt().GetMessage()
	case *v1.ImageAdopted:
		return fmt.Sprintf("the group's maintenance interval moved it to the image %s (revision %d)", group.ImageVersion(e.GetRevision().GetImage()), e.GetRevision().GetNumber())
	case *v1.TargetChanged:
		return scaling(e, subject)
	case *v1.NodeGroupRestored:
		return "the group was " + group.Describe(f.event())
	case *v1.ReplacementRequested:
		return f.who() + " asked for " + node + " to be replaced"
	case *v1.MaintenanceRequested:
		text := f.who() + " asked for " + node + " to be maintained"
		if start := e.GetStartAt().AsTime(); start.Sub(f.at()) >= time.Second {
			text += " from " + moment(start)
		}
		return text
	case *v1.MaintenanceScheduled:
		text := "the provider gave notice of maintenance on " + its + " host"
		if e.GetDeadline() != nil {
			text += ", due by " + moment(e.GetDeadline().AsTime())
		}
		return text
	case *v1.NodeRetired:
		return node + " was retired (" + f.retirement(e.GetReason()) + ")"
	case *v1.RemovalCalledOff:
		return "the removal of " + node + " was called off"
	case *v1.NodeForgotten:
		return node + " turned out to have left the group before the restore"
	default:
		return strings.TrimPrefix(f.event().GetNode()+": ", ": ") + group.Describe(f.event())
	}
}

var retirements = map[v1.NodeRetired_Reason]string{
	v1.NodeRetired_OUTDATED:        "outdated",
	v1.NodeRetired_SCALE_IN:        "scale-in",
	v1.NodeRetired_GROUP_DELETED:   "deletion of the group",
	v1.NodeRetired_REPLACED:        "named by a user",
	v1.NodeRetired_FAILED_TO_START: "failed to start",
	v1.NodeRetired_MACHINE_LOST:    "machine lost",
	v1.NodeRetired_WITHDRAWN:       "request withdrawn",
	v1.NodeRetired_REPAIR:          "due for repair",
	v1.NodeRetired_MAINTENANCE:     "host maintenance",
}

func (f fact) retirement(reason v1.NodeRetired_Reason) string {
	switch {
	case reason == v1.NodeRetired_REPAIR:
		return "due for repair: " + fault(f.retired)
	case reason == v1.NodeRetired_MACHINE_LOST && f.retired.Preempted:
		return "preempted"
	default:
		return retirements[reason]
	}
}

// sentence says all that matters of what happened, as a step.
func (f fact) sentence(subject string) string {
	text := f.clause(subject)
	switch e := group.Payload(f.event()).(type) {
	case *v1.NodeGroupUpdated:
		text = f.update(e, changesInStep)
	case *v1.TargetChanged:
		for _, other := range e.GetAlternatives()[:min(len(e.GetAlternatives()), shownNames)] {
			text += fmt.Sprintf("; it passed over %s (%s)", other.GetGroup(), other.GetReason())
		}
	}
	if strings.HasPrefix(text, "the ") || strings.HasPrefix(text, "a user ") {
		return capital(text)
	}
	return text
}

func (f fact) update(e *v1.NodeGroupUpdated, shown int) string {
	number, changes := e.GetRevision().GetNumber(), changed(e.GetChanges(), shown)
	switch e.GetAction() {
	case v1.NodeGroupUpdated_SCALE:
		return f.resized()
	case v1.NodeGroupUpdated_UPGRADE:
		return fmt.Sprintf("%s upgraded the group to %s (revision %d)", f.who(), group.ImageVersion(e.GetRevision().GetImage()), number)
	case v1.NodeGroupUpdated_RESTART:
		return fmt.Sprintf("%s ran `drover rollout restart` to replace every node (revision %d)", f.who(), number)
	case v1.NodeGroupUpdated_UNDO:
		text := fmt.Sprintf("%s took the group back to revision %d", f.who(), number)
		if changes != "" {
			text += ", which changed " + changes
		}
		return text
	}
	if changes == "" {
		changes = "the group"
	}
	if number == 0 {
		return f.who() + " changed " + changes
	}
	return fmt.Sprintf("%s changed %s (revision %d)", f.who(), changes, number)
}

func (f fact) resized() string {
	return fmt.Sprintf("%s scaled the group from %d to %s", f.who(), f.from, group.Plural(f.to, "node"))
}

// sizeClause leaves out whatever else an edit changed beside the target.
func (f fact) sizeClause(subject string) string {
	if f.event().GetNodeGroupUpdated() != nil {
		return f.resized()
	}
	return f.clause(subject)
}

// changed lists the fields that make a node first, since only they can outdate it.
func changed(changes []*v1.FieldChange, shown int) string {
	var first, rest []string
	for _, c := range changes {
		text := c.GetField()
		if !strings.HasSuffix(text, ".cloud_init_user_data") {
			text += " from " + value(c.GetBefore()) + " to " + value(c.GetAfter())
		}
		if strings.HasPrefix(c.GetField(), "spec.template.") || c.GetField() == "spec.version" {
			first = append(first, text)
		} else {
			rest = append(rest, text)
		}
	}
	return listed(append(first, rest...), len(changes), shown)
}

// value leaves a user's text, which is quoted, as it is.
func value(text string) string {
	if strings.HasPrefix(text, `"`) {
		return text
	}
	return cmp.Or(tidy(text), "unset")
}

func (f fact) deletion(e *v1.DeletionRequested) string {
	switch {
	case e.GetAbandon():
		return f.who() + " deleted the group, whose deletion policy leaves the machines running"
	case e.GetForce():
		return f.who() + " deleted the group with --force, which ignores disruption budgets"
	default:
		return f.who() + " deleted the group"
	}
}

func scaling(e *v1.TargetChanged, subject string) string {
	raised := fmt.Sprintf("the autoscaler raised the target from %d to %d", e.GetFrom(), e.GetTo())
	lowered := fmt.Sprintf("lowered the target from %d to %d", e.GetFrom(), e.GetTo())
	detail := aside(tidy(e.GetDetail()))
	switch e.GetReason() {
	case v1.TargetChanged_PODS_PENDING:
		return fmt.Sprintf("%s for %s: %s%s", raised, group.Plural(e.GetPodCount(), "pending pod"), listed(e.GetPods(), int(e.GetPodCount()), shownNames), detail)
	case v1.TargetChanged_SPARES_MISSING:
		return raised + " to keep spare nodes ready" + detail
	case v1.TargetChanged_NODES_UNNEEDED:
		nodes := "it"
		if !slices.Contains(e.GetNodes(), subject) {
			nodes = listed(e.GetNodes(), len(e.GetNodes()), shownNames)
		}
		return "the autoscaler found " + nodes + " unneeded" + detail + ", and " + lowered
	case v1.TargetChanged_OUT_OF_STOCK:
		return "the autoscaler " + lowered + ", as the provider had no more machines to give" + detail
	default:
		return fmt.Sprintf("the autoscaler changed the target from %d to %d%s", e.GetFrom(), e.GetTo(), detail)
	}
}
