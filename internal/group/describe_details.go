package group

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	v1 "github.com/drover-project/drover/pkg/api/v1"
)

const shownChanges, shownNames = 4, 3

var retirementReasons = map[v1.NodeRetired_Reason]string{
	v1.NodeRetired_OUTDATED:        "it is outdated",
	v1.NodeRetired_SCALE_IN:        "the group has more nodes than its target",
	v1.NodeRetired_GROUP_DELETED:   "the group is being deleted",
	v1.NodeRetired_REPLACED:        "a user named it",
	v1.NodeRetired_FAILED_TO_START: "it failed to start",
	v1.NodeRetired_MACHINE_LOST:    "its machine is stopped or gone",
	v1.NodeRetired_WITHDRAWN:       "a different machine is wanted now",
	v1.NodeRetired_REPAIR:          "it is due for repair",
	v1.NodeRetired_MAINTENANCE:     "its host is to be maintained",
	v1.NodeRetired_EXPIRED:         "it has reached its maximum age",
	v1.NodeRetired_PREEMPTION:      "the provider is about to preempt its machine",
}

func describePreemption(at time.Time) string {
	return "the provider will preempt its machine at " + moment(at)
}

func describeRequest(e *v1.NodeRequested) string {
	text := fmt.Sprintf("requested at revision %d", e.GetRevision())
	if e.GetOffering() != nil {
		text += " as " + OfferingOf(e.GetOffering()).String()
	}
	switch {
	case e.GetReason() == v1.NodeRequested_SWAP:
		text += ", for a swap"
	case e.GetReplaces() != "":
		text += ", to take over from " + e.GetReplaces()
	case e.GetReason() == v1.NodeRequested_SURGE:
		text += ", to take over from a node that still serves"
	default:
		text += ", because the group is below its target"
	}
	return Join(text, "; ", e.GetChoice())
}

func describeUpdate(e *v1.NodeGroupUpdated) string {
	number := e.GetRevision().GetNumber()
	switch e.GetAction() {
	case v1.NodeGroupUpdated_SCALE:
		return "scaled to " + Plural(int(e.GetSpec().GetFixedNodeCount()), "node")
	case v1.NodeGroupUpdated_UPGRADE:
		return fmt.Sprintf("upgraded to %s (revision %d)", ImageVersion(e.GetRevision().GetImage()), number)
	case v1.NodeGroupUpdated_RESTART:
		return fmt.Sprintf("restarted as revision %d", number)
	case v1.NodeGroupUpdated_UNDO:
		return fmt.Sprintf("undone to revision %d", number)
	}
	var changes []string
	for _, c := range e.GetChanges()[:min(len(e.GetChanges()), shownChanges)] {
		changes = append(changes, fmt.Sprintf("%s from %s to %s", c.GetField(), cmp.Or(c.GetBefore(), "unset"), cmp.Or(c.GetAfter(), "unset")))
	}
	if more := len(e.GetChanges()) - shownChanges; more > 0 {
		changes = append(changes, Plural(more, "more field"))
	}
	text := "changed " + strings.Join(changes, ", ")
	if e.GetAction() == v1.NodeGroupUpdated_RESPELL {
		text += ", which asks for nothing new"
	}
	if number != 0 {
		text += fmt.Sprintf(" (revision %d)", number)
	}
	return text
}

func describeDeletion(e *v1.DeletionRequested) string {
	switch {
	case e.GetAbandon():
		return "deletion requested, leaving the machines running"
	case e.GetForce():
		return "deletion requested, without regard to disruption budgets"
	default:
		return "deletion requested"
	}
}

func describeAcceptance(e *v1.ClusterAccepted) string {
	text := "moved to the cluster with the UID " + e.GetClusterUid()
	if lacking := e.GetNodes(); len(lacking) > 0 {
		text += ", which lacks " + SomeOf(lacking, len(lacking), shownNames)
	}
	return text
}

func describeHold(e *v1.NodeGroupRestored) string {
	switch {
	case e.GetBackupTime() != nil:
		return "restored from a backup of " + moment(e.GetBackupTime().AsTime()) + ", and put on hold"
	case e.GetLostCommitTime() != nil:
		return "put on hold, because the log has gone back and lacks a commit of " + moment(e.GetLostCommitTime().AsTime())
	default:
		return "put on hold, because it has Nodes from a log that was lost"
	}
}

// DescribeBlocker says what blocks a drain. The verb is "is" or "was".
func DescribeBlocker(e *v1.DrainBlocked, verb string) string {
	switch e.GetKind() {
	case v1.DrainBlocked_BUDGET:
		return fmt.Sprintf("pod %s %s held by disruption budget %s", e.GetPod(), verb, e.GetBudget())
	case v1.DrainBlocked_DO_NOT_DISRUPT:
		return fmt.Sprintf("pod %s %s annotated %s", e.GetPod(), verb, AnnotationDoNotDisrupt) + describeUntil(e)
	case v1.DrainBlocked_JOB:
		return fmt.Sprintf("pod %s %s a running Job's", e.GetPod(), verb)
	case v1.DrainBlocked_NO_CONTROLLER:
		return fmt.Sprintf("pod %s %s without a controller that would start it again", e.GetPod(), verb)
	case v1.DrainBlocked_SUCCESSOR:
		return Join(fmt.Sprintf("pod %s %s kept until its successor is ready", e.GetPod(), verb), ": ", e.GetDetail())
	case v1.DrainBlocked_NO_SUCCESSOR:
		return Join(fmt.Sprintf("pod %s %s kept, and its successor is withdrawn%s", e.GetPod(), verb, describeUntil(e)), ": ", e.GetDetail())
	case v1.DrainBlocked_PASSES_CORDON:
		if e.GetBudget() == "" {
			return fmt.Sprintf("pod %s %s kept, since its template sets nodeName and no successor could start elsewhere", e.GetPod(), verb)
		}
		return fmt.Sprintf("pod %s %s kept, since it has landed in spite of the cordon and budget %s can't let all such pods go at once", e.GetPod(), verb, e.GetBudget())
	case v1.DrainBlocked_LOAD_BALANCERS:
		return "load balancers get time to drop it"
	case v1.DrainBlocked_POD_TERMINATING:
		return fmt.Sprintf("pod %s %s still terminating", e.GetPod(), verb)
	case v1.DrainBlocked_VOLUME_ATTACHED:
		return fmt.Sprintf("volume %s %s still attached", e.GetDetail(), verb)
	default:
		return e.GetDetail()
	}
}

func describeUntil(e *v1.DrainBlocked) string {
	if e.GetUntil() == nil {
		return ""
	}
	return " until " + moment(e.GetUntil().AsTime())
}

func describeForce(force bool) string {
	if force {
		return ", even at the cost of its local volumes"
	}
	return ""
}

// DrainNote says what a drain did not wait for, and what is lost with the machine.
func DrainNote(e *v1.NodeDrained) string {
	volumes := e.GetLocalVolumes()
	if len(volumes) == 0 {
		return e.GetNote()
	}
	return Join("its machine takes with it the "+DescribeVolumes(volumes[0], len(volumes)), "; ", e.GetNote())
}

// ImageVersion returns an image's version as status shows it, such as 1.30.0-nebius-node.10.
func ImageVersion(image *v1.Image) string {
	return fmt.Sprintf("%s-nebius-node.%d", image.GetKubernetesVersion(), image.GetInfraVersion())
}

func describeTenancy(e *v1.TenancyEnforced) string {
	switch {
	case e.GetProject() == "":
		return "the nodes are open to every namespace"
	case len(e.GetNamespaces()) == 0:
		return "the nodes take any pod that tolerates the taint of project " + e.GetProject()
	default:
		return "the nodes are kept to " + SomeOf(e.GetNamespaces(), len(e.GetNamespaces()), shownNames)
	}
}

func describeTarget(e *v1.TargetChanged) string {
	text := fmt.Sprintf("target changed from %d to %d", e.GetFrom(), e.GetTo())
	switch e.GetReason() {
	case v1.TargetChanged_PODS_PENDING:
		text += " for pending " + SomeOf(e.GetPods(), int(e.GetPodCount()), shownNames)
	case v1.TargetChanged_SPARES_MISSING:
		text += " to keep spare nodes ready"
	case v1.TargetChanged_NODES_UNNEEDED:
		text += " to remove " + SomeOf(e.GetNodes(), len(e.GetNodes()), shownNames)
	case v1.TargetChanged_OUT_OF_STOCK:
		text += " because the provider has no more to give"
	case v1.TargetChanged_PROVISIONING_REQUEST:
		text += " for ProvisioningRequest " + e.GetRequest()
	case v1.TargetChanged_NODES_FAILING:
		text += " because new nodes fail, and no pod waits for them"
	case v1.TargetChanged_OVER_LIMITS:
		text += " to stay within autoscaling.limits"
	}
	var added []string
	for _, o := range e.GetOfferings() {
		added = append(added, fmt.Sprintf("%d of %s", o.GetCount(), OfferingOf(o.GetOffering())))
	}
	text = Join(Join(text, ", with ", SomeOf(added, len(added), shownNames)), ", which ", DescribeSaving(e.GetSaving()))
	if e.GetDetail() != "" {
		text += " (" + e.GetDetail() + ")"
	}
	for _, other := range e.GetAlternatives()[:min(len(e.GetAlternatives()), shownNames)] {
		text += fmt.Sprintf("; not %s: %s", other.GetGroup(), other.GetReason())
	}
	return text
}

func describeCapacity(e *v1.CapacityMeasured) string {
	offers, traits := e.GetAllocatable(), e.GetTraits()
	var has []string
	note := func(count int, noun string) {
		if count > 0 {
			has = append(has, Plural(count, noun))
		}
	}
	note(len(traits.GetLabels()), "label")
	note(len(traits.GetTaints()), "taint")
	note(len(traits.GetAttachLimits()), "attach limit")
	note(len(traits.GetResourceSlices()), "resource slice")
	note(len(traits.GetPods()), "pod")
	text := fmt.Sprintf("a node of revision %d offers %s cpu and %s of memory", e.GetRevision(), offers["cpu"], offers["memory"])
	if len(offers) == 0 {
		text = fmt.Sprintf("no node of revision %d has finished its setup", e.GetRevision())
	}
	if e.GetOffering() != nil {
		text = OfferingOf(e.GetOffering()).String() + ": " + text
	}
	text = Join(text, ", and comes with ", List(has, "and"))
	if unfinished := traits.GetUnfinished(); unfinished != nil {
		text += "; until " + moment(unfinished.GetUntil().AsTime()) + ", new nodes are taken to stay unfinished like " + unfinished.GetNode()
	}
	return text
}

func describeMatch(e *v1.SelectorMatched) string {
	text := "adopt.node_selector matches " + Plural(e.GetNodeCount(), "node") + " of the group"
	skipped := e.GetSkipped()[:min(len(e.GetSkipped()), shownNames)]
	for _, node := range skipped {
		text += fmt.Sprintf("; %s is skipped, because %s", node.GetName(), node.GetReason())
	}
	if more := e.GetSkippedCount() - int64(len(skipped)); more > 0 {
		text += fmt.Sprintf("; so are %d more", more)
	}
	return text
}

func (g *Group) straysWithNodes() (names []string) {
	for _, stray := range g.Strays {
		if stray.HasNode {
			names = append(names, stray.Name)
		}
	}
	return names
}

// resumeForecast says what Drover would do to a restored group's nodes if the group were resumed.
func (g *Group) resumeForecast() string {
	var steps []string
	if extra := len(g.Nodes) - g.Target(); extra > 0 {
		steps = append(steps, "drain and delete "+Plural(extra, "node")+" (raise the size to keep them)")
	} else if extra < 0 {
		steps = append(steps, "add "+Plural(-extra, "node"))
	}
	if outdated := min(g.Target(), g.Count(g.Outdated)); outdated > 0 {
		step := "replace " + Plural(outdated, "outdated node")
		if g.Hold.WasPaused {
			step += " after a second resume, since the rollout was paused or halted"
		}
		steps = append(steps, step)
	}
	if unhealthy := g.Count(func(n *Node) bool { return !n.Healthy() }); unhealthy > 0 {
		steps = append(steps, "repair "+Plural(unhealthy, "node"))
	}
	if len(steps) == 0 {
		steps = []string{"keep them as they are"}
	}
	if g.Adoption.Matching && len(g.Selector()) > 0 {
		steps = append(steps, "adopt any other Node that adopt.node_selector matches now")
	}
	return fmt.Sprintf("the group has %s and a target of %d, so Drover would %s", Plural(len(g.Nodes), "node"), g.Target(), strings.Join(steps, ", and "))
}
