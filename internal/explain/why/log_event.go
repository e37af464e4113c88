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

// logEvent is one event at its place in the log. The zero value means that there is no such event.
type logEvent struct {
	commit *v1.Commit
	index  int
	// oldTarget and to are the group's target before and after it.
	oldTarget, newTarget int
	// retired is set for NodeRetired, to the node as it was before.
	retired *group.Node
	// swapped is set for the retirement of a swap's old node, and refused for that of a node whose offering was refused.
	swapped, refused bool
	// zone is where the reader wants times spelled.
	zone *time.Location
}

func (f logEvent) exists() bool  { return f.commit != nil }
func (f logEvent) at() time.Time { return f.commit.GetTime().AsTime() }

// event is nil for one that the history lacks.
func (f logEvent) event() *v1.Event {
	if events := f.commit.GetEvents(); len(events) > 0 {
		return events[f.index]
	}
	return nil
}

func (f logEvent) formatTime(t time.Time) string {
	return t.In(f.zone).Format("2006-01-02 15:04:05 MST")
}

func (f logEvent) who() string {
	if f.commit.GetUser() == group.AnonymousUser {
		return "a user"
	}
	return group.Author(f.commit)
}

// clause says in short what happened, to follow "because". Subject is the node that is being explained.
func (f logEvent) clause(subject string) string {
	text, _ := f.describe(subject, changesInClause)
	return text
}

// sentence says in full what happened, as a step.
func (f logEvent) sentence(subject string) string {
	text, startsWithName := f.describe(subject, changesInStep)
	alternatives := f.event().GetTargetChanged().GetAlternatives()
	for _, other := range alternatives[:min(len(alternatives), shownNames)] {
		text += fmt.Sprintf("; it passed over %s (%s)", other.GetGroup(), other.GetReason())
	}
	if startsWithName {
		return text
	}
	return capitalize(text)
}

func (f logEvent) describe(subject string, shownChanges int) (text string, startsWithName bool) {
	if !f.exists() {
		return "something happened that the log does not show", false
	}
	node, its := f.event().GetNode(), f.event().GetNode()+"'s"
	if node == subject {
		node, its = "it", "its"
	}
	if action := f.userAction(node, shownChanges); action != "" {
		return f.who() + " " + action, f.commit.GetUser() != group.AnonymousUser
	}
	switch e := group.Payload(f.event()).(type) {
	case *v1.RolloutHalted:
		return "the rollout halted: " + e.GetHalt().GetMessage(), false
	case *v1.ImageAdopted:
		return fmt.Sprintf("the group's maintenance interval moved it to the image %s (revision %d)", group.ImageVersion(e.GetRevision().GetImage()), e.GetRevision().GetNumber()), false
	case *v1.TargetChanged:
		return describeScaling(e, subject), false
	case *v1.MinimumChanged:
		return fmt.Sprintf("one of autoscaling.schedules raised the minimum to %d, and the target from %d to %d", e.GetMinNodeCount(), f.oldTarget, f.newTarget), false
	case *v1.SwapStarted:
		return "the autoscaler chose to swap " + group.DescribeSwap(e), false
	case *v1.SwapConfirmed:
		return "the autoscaler confirmed the swap, since its pods had room", false
	case *v1.SwapEnded:
		if e.GetFailure() != "" {
			return "the swap was given up, because " + e.GetFailure(), false
		}
	case *v1.NodeExpired:
		return node + " reached its share of maintenance.max_node_age", node != "it"
	case *v1.NodeGroupRestored:
		return "the group was " + group.Describe(f.event()), false
	case *v1.MaintenanceScheduled:
		if text = "the provider gave notice of maintenance on " + its + " host"; e.GetDeadline() != nil {
			text += ", due by " + f.formatTime(e.GetDeadline().AsTime())
		}
		return text, false
	case *v1.PreemptionAnnounced:
		return "the provider warned that it would preempt " + its + " machine at " + f.formatTime(e.GetAt().AsTime()), false
	case *v1.RemovalCalledOff:
		return "the removal of " + node + " was called off", false
	case *v1.NodeRetired:
		return node + " was retired (" + f.retirement(e.GetReason()) + ")", true
	case *v1.NodeForgotten:
		return node + " turned out to have left the group before the restore", true
	}
	if node == "" {
		return group.Describe(f.event()), false
	}
	return f.event().GetNode() + ": " + group.Describe(f.event()), true
}

// userAction says what a user did, to follow the user's name. It returns "" for the events of services.
func (f logEvent) userAction(node string, shownChanges int) string {
	switch e := group.Payload(f.event()).(type) {
	case *v1.NodeGroupCreated:
		text := "created the group with " + group.Plural(f.newTarget, "node")
		if e.GetSpec().GetAdopt() != nil {
			text += ", and with adopt.node_selector"
		}
		return text
	case *v1.NodeGroupUpdated:
		return f.update(e, shownChanges)
	case *v1.DeletionRequested:
		if e.GetAbandon() {
			return "deleted the group, whose deletion policy leaves the machines running"
		}
		if e.GetForce() {
			return "deleted the group with --force, which ignores disruption budgets"
		}
		return "deleted the group"
	case *v1.RolloutPaused:
		return "paused the rollout"
	case *v1.RolloutResumed:
		if e.GetIgnoreWindow() {
			return "resumed the rollout, without regard to the maintenance window"
		}
		return "resumed the rollout"
	case *v1.ReplacementRequested:
		return "asked for " + node + " to be replaced" + withForce(e.GetForce())
	case *v1.RemovalRequested:
		return "asked for " + node + " to be removed" + withForce(e.GetForce())
	case *v1.ClusterFrozen:
		return "froze the cluster"
	case *v1.ClusterThawed:
		return "thawed the cluster"
	case *v1.ClusterAccepted:
		return "accepted a rebuilt cluster, which lacked " + group.SomeOf(e.GetNodes(), len(e.GetNodes()), shownNames)
	case *v1.MaintenanceRequested:
		text := "asked for " + node + " to be maintained"
		if start := e.GetStartAt().AsTime(); start.Sub(f.at()) >= time.Second {
			text += " from " + f.formatTime(start)
		}
		return text
	default:
		return ""
	}
}

func withForce(force bool) string {
	if force {
		return " with --force, which gives up its local volumes"
	}
	return ""
}

var retirementLabels = map[v1.NodeRetired_Reason]string{
	v1.NodeRetired_OUTDATED:        "outdated",
	v1.NodeRetired_SCALE_IN:        "scale-in",
	v1.NodeRetired_GROUP_DELETED:   "deletion of the group",
	v1.NodeRetired_REPLACED:        "named by a user",
	v1.NodeRetired_FAILED_TO_START: "failed to start",
	v1.NodeRetired_MACHINE_LOST:    "machine lost",
	v1.NodeRetired_WITHDRAWN:       "request withdrawn",
	v1.NodeRetired_REPAIR:          "due for repair",
	v1.NodeRetired_MAINTENANCE:     "host maintenance",
	v1.NodeRetired_EXPIRED:         "maximum age",
	v1.NodeRetired_PREEMPTION:      "warning of a preemption",
}

func (f logEvent) retirementLabel() string {
	switch reason := f.event().GetNodeRetired().GetReason(); {
	case reason == v1.NodeRetired_SCALE_IN && f.swapped:
		return "swap"
	case reason == v1.NodeRetired_WITHDRAWN && !f.retired.Pending():
		return "successor withdrawn"
	default:
		return retirementLabels[reason]
	}
}

func (f logEvent) retirement(reason v1.NodeRetired_Reason) string {
	switch {
	case reason == v1.NodeRetired_REPAIR:
		return "due for repair: " + repairReason(f.retired)
	case reason == v1.NodeRetired_MACHINE_LOST && f.retired.Preempted:
		return "preempted"
	case f.refused:
		return "the provider had refused " + f.retired.Offering.String()
	default:
		return f.retirementLabel()
	}
}

func (f logEvent) update(e *v1.NodeGroupUpdated, shown int) string {
	number, changes := e.GetRevision().GetNumber(), describeChanges(e.GetChanges(), shown)
	switch e.GetAction() {
	case v1.NodeGroupUpdated_SCALE:
		return f.resized()
	case v1.NodeGroupUpdated_UPGRADE:
		return fmt.Sprintf("upgraded the group to %s (revision %d)", group.ImageVersion(e.GetRevision().GetImage()), number)
	case v1.NodeGroupUpdated_RESTART:
		return fmt.Sprintf("ran `drover rollout restart` to replace every node (revision %d)", number)
	case v1.NodeGroupUpdated_UNDO:
		return group.Join(fmt.Sprint("took the group back to revision ", number), ", which changed ", changes)
	}
	text := "changed " + cmp.Or(changes, "the group")
	if number != 0 {
		text += fmt.Sprintf(" (revision %d)", number)
	}
	return text
}

func (f logEvent) resized() string {
	return fmt.Sprintf("scaled the group from %d to %s", f.oldTarget, group.Plural(f.newTarget, "node"))
}

// sizeClause is like clause, but describes an edit of the spec only by how it changed the target.
func (f logEvent) sizeClause(subject string) string {
	if f.event().GetNodeGroupUpdated() != nil {
		return f.who() + " " + f.resized()
	}
	return f.clause(subject)
}

// describeChanges lists the template, the version and the zones first, since only they can make a node outdated.
func describeChanges(changes []*v1.FieldChange, shown int) string {
	var first, rest []string
	for _, c := range changes {
		text := c.GetField()
		if !strings.HasSuffix(text, ".cloud_init_user_data") {
			text += " from " + cmp.Or(c.GetBefore(), "unset") + " to " + cmp.Or(c.GetAfter(), "unset")
		}
		if strings.HasPrefix(c.GetField(), "spec.template.") || c.GetField() == "spec.version" || strings.HasPrefix(c.GetField(), "spec.zone") {
			first = append(first, text)
		} else {
			rest = append(rest, text)
		}
	}
	return group.SomeOf(append(first, rest...), len(changes), shown)
}

func describeScaling(e *v1.TargetChanged, subject string) string {
	raised := fmt.Sprintf("the autoscaler raised the target from %d to %d", e.GetFrom(), e.GetTo())
	lowered := fmt.Sprintf("lowered the target from %d to %d", e.GetFrom(), e.GetTo())
	detail := inParens(e.GetDetail())
	switch e.GetReason() {
	case v1.TargetChanged_PODS_PENDING:
		return fmt.Sprintf("%s for %s: %s%s", raised, group.Plural(e.GetPodCount(), "pending pod"), group.SomeOf(e.GetPods(), int(e.GetPodCount()), shownNames), detail)
	case v1.TargetChanged_SPARES_MISSING:
		return raised + " to keep spare nodes ready" + detail
	case v1.TargetChanged_NODES_UNNEEDED:
		nodes := "it"
		if !slices.Contains(e.GetNodes(), subject) {
			nodes = group.SomeOf(e.GetNodes(), len(e.GetNodes()), shownNames)
		}
		return "the autoscaler found " + nodes + " unneeded" + detail + ", and " + group.Join(lowered, ", which ", group.DescribeSaving(e.GetSaving()))
	case v1.TargetChanged_OVER_LIMITS:
		return "the scheduler " + lowered + ", to stay within autoscaling." + cmp.Or(e.GetDetail(), "limits")
	case v1.TargetChanged_PROVISIONING_REQUEST:
		return raised + " for ProvisioningRequest " + e.GetRequest() + detail
	case v1.TargetChanged_NODES_FAILING:
		return "the autoscaler " + lowered + ", as new nodes failed and no pod waited for them" + detail
	case v1.TargetChanged_OUT_OF_STOCK:
		return "the autoscaler " + lowered + ", as the provider had no more machines to give" + detail
	default:
		return fmt.Sprintf("the autoscaler changed the target from %d to %d%s", e.GetFrom(), e.GetTo(), detail)
	}
}
