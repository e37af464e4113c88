package group

import (
	"cmp"
	"fmt"
	"strings"

	"google.golang.org/protobuf/proto"

	v1 "github.com/drover-project/drover/pkg/api/v1"
)

const shownChanges = 4

// Describe says in plain words what an event means, without naming its node. Some of its sentences become part of
// other events, and so of the log.
func Describe(event *v1.Event) string { return describe(Payload(event)) }

func describe(payload proto.Message) string {
	switch e := payload.(type) {
	case *v1.Event:
		return e.GetNode() + ": " + Describe(e)

	case *v1.NodeGroupCreated:
		return fmt.Sprintf("created with %s of %s", Plural(InitialTarget(e.GetSpec()), "node"), e.GetRevision().GetPreset().GetName())
	case *v1.NodeGroupUpdated:
		return describeUpdate(e)
	case *v1.DeletionRequested:
		return describeDeletion(e)
	case *v1.RolloutPaused:
		return "rollout paused"
	case *v1.RolloutResumed:
		if e.GetIgnoreWindow() {
			return "rollout resumed, without regard to the maintenance window"
		}
		return "rollout resumed"
	case *v1.ReplacementRequested:
		return "named for replacement"

	case *v1.NodeRequested:
		if e.GetReason() == v1.NodeRequested_SURGE {
			return fmt.Sprintf("requested at revision %d, to take over from a node that still serves", e.GetRevision())
		}
		return fmt.Sprintf("requested at revision %d, because the group is below its target", e.GetRevision())
	case *v1.NodeOutdated:
		return fmt.Sprintf("is at revision %d, and the group wants %d", e.GetRevision(), e.GetWantedRevision())
	case *v1.NodeKept:
		return "no longer to be replaced, because the group went back to its revision"
	case *v1.NodeRetired:
		return "retired because " + retirementReasons[e.GetReason()]
	case *v1.NodeReinstated:
		return "retirement called off because " + e.GetReason()
	case *v1.NodeReleased:
		return "to be left running without a group"
	case *v1.RolloutHalted:
		return "rollout halted: " + e.GetHalt().GetMessage()
	case *v1.NodeGroupConverged:
		return "the group matches its spec"
	case *v1.NodeGroupSettled:
		return "nothing moves any more, and the rollout is still halted"
	case *v1.NodeGroupDeleted:
		return "the group is deleted"
	case *v1.ThresholdsChanged:
		return "the rollout thresholds in the cluster's configuration apply"

	case *v1.MachineCreated:
		return "machine " + e.GetProviderId() + " exists"
	case *v1.JoinFailureSeen:
		return "its machine reported: " + e.GetOutput()
	case *v1.MachineFailed:
		return providerFailures[e.GetClass()].Cause + ": " + e.GetMessage()
	case *v1.MachineLost:
		if e.GetPreempted() {
			return "the provider has preempted its machine"
		}
		if e.GetStopped() {
			return "the provider says that its machine is stopped"
		}
		return "the provider says that its machine is gone"
	case *v1.MachineDeleted:
		return "its machine is deleted"
	case *v1.TokenRemoved:
		return "its bootstrap token is removed"
	case *v1.NodeDeleted:
		return "has left the group and the cluster"
	case *v1.NodeAbandoned:
		return "has left the group, and runs on"
	case *v1.NodeRelabeled:
		return "has the group's labels and taints"
	case *v1.NodeStalled:
		return e.GetReason()
	case *v1.StrayMachineFound:
		if e.GetHasNode() {
			return "a machine with a Node has this group's tags, and the group does not know it"
		}
		return "a machine without a Node has this group's tags, and the group does not know it"
	case *v1.StrayMachineCleared:
		if e.GetSwept() {
			return "the sweep deleted the stray machine"
		}
		return "the stray machine is gone"

	case *v1.NodeJoined:
		return "joined the cluster"
	case *v1.NodeReady:
		return "is ready"
	case *v1.NodeNotReady:
		return "is not ready: " + e.GetReason()
	case *v1.NodeAvailable:
		return "counts as available"
	case *v1.NodeFailed:
		return "failed to start: " + e.GetReason()

	case *v1.DrainStarted:
		return "its drain has started"
	case *v1.DrainBlocked:
		return DescribeBlocker(e, "is")
	case *v1.DrainTimedOut:
		if e.GetDeletesPods() {
			return "its drain timed out, so Drover deletes the remaining " + Plural(int(e.GetRemainingPods()), "pod")
		}
		return fmt.Sprintf("its drain timed out with %s left, and none is deleted", Plural(int(e.GetRemainingPods()), "pod"))
	case *v1.NodeDrained:
		return Join("is drained", ": ", e.GetNote())
	case *v1.NodeUncordoned:
		return "Drover's cordon is lifted"
	default:
		return cmp.Or(describeUpkeep(payload), describeScaling(payload), describeRestore(payload), describeAdoption(payload), "an event that this release does not know")
	}
}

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

// DescribeBlocker says what blocks a drain. The verb is "is" or "was".
func DescribeBlocker(e *v1.DrainBlocked, verb string) string {
	switch e.GetKind() {
	case v1.DrainBlocked_BUDGET:
		return fmt.Sprintf("pod %s %s held by disruption budget %s", e.GetPod(), verb, e.GetBudget())
	case v1.DrainBlocked_DO_NOT_DISRUPT:
		return fmt.Sprintf("pod %s %s annotated karpenter.sh/do-not-disrupt", e.GetPod(), verb)
	case v1.DrainBlocked_POD_TERMINATING:
		return fmt.Sprintf("pod %s %s still terminating", e.GetPod(), verb)
	case v1.DrainBlocked_VOLUME_ATTACHED:
		return fmt.Sprintf("volume %s %s still attached", e.GetDetail(), verb)
	default:
		return e.GetDetail()
	}
}

// ImageVersion returns an image's version as status shows it, such as 1.30.0-nebius-node.10.
func ImageVersion(image *v1.Image) string {
	return fmt.Sprintf("%s-nebius-node.%d", image.GetKubernetesVersion(), image.GetInfraVersion())
}
