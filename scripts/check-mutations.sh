#!/usr/bin/env bash
# Breaks one rule at a time, in a copy that `go test -overlay` compiles in its file's place, and fails unless the random
# stories notice. With arguments, it tries only the mutations of those names.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
wanted=" $* "
tried=0
known=""

# mutate NAME FILE RULE BROKEN TEST COMPLAINT
mutate() {
	local name=$1 file=$2 rule=$3 broken=$4 test=$5 complaint=$6 source
	known+=" $name"
	[[ $wanted == "  " || $wanted == *" $name "* ]] || return 0
	tried=$((tried + 1))
	source=$(<"$file")
	if [[ $source != *"$rule"* || ${source#*"$rule"} == *"$rule"* ]]; then
		echo "$name: $file does not have exactly one \"$rule\"; bring the mutation in $0 up to date" >&2
		exit 1
	fi
	printf '%s\n' "${source%%"$rule"*}$broken${source#*"$rule"}" >"$scratch/mutant.go"
	printf '{"Replace": {"%s": "%s"}}\n' "$file" "$scratch/mutant.go" >"$scratch/overlay.json"
	if TMPDIR=$scratch go test -overlay "$scratch/overlay.json" -vet=off -count=1 -failfast -run "^$test\$" ./internal/testing/simulation >"$scratch/output" 2>&1; then
		echo "$name: $test passes with \"$broken\" in $file" >&2
		exit 1
	fi
	if ! grep -Eq "$complaint" "$scratch/output"; then
		cat "$scratch/output" >&2
		echo "$name: $test failed, but did not say \"$complaint\"" >&2
		exit 1
	fi
	echo "$name: caught: $(grep -E -m1 -o "$complaint.*" "$scratch/output")"
}

# The complaints are those of the checks from outside, which don't rest on the log's counts.
mutate surge internal/rules/rollout/request.go \
	'b.target + b.maxSurge -' 'b.target + b.maxSurge + 1 -' \
	TestSimulation 'surge at the provider'
mutate availability internal/rules/rollout/budget.go \
	'b.maxSurge, b.maxUnavailable = p.Strategy.Limits(b.target)' 'b.maxSurge, b.maxUnavailable = p.Strategy.Limits(b.target); b.maxUnavailable++' \
	TestSimulation 'availability in the cluster'
mutate adoption services/provisioner/resolve_create.go \
	'case seen != nil && seen.err == nil:' 'case false:' \
	TestSimulation 'ownership: '
mutate adoption-after-restore services/provisioner/survey.go \
	'revisions[node.Labels[kube.LabelRevisionDigest]]; len(fitting) > 0' 'revisions[node.Labels[kube.LabelRevisionDigest]]; false' \
	TestARestoreAtAnyPointOfAnyStoryHarmsNoMachine 'creates and deletes'
mutate policy-guard services/provisioner/tenancy.go \
	'return !p.needsPolicy(latest)' 'return true' \
	TestALaggingProvisionerNeverChangesWhoMayUseAGroup 'tenancy: the policy'
mutate project-guard services/provisioner/tenancy.go \
	'g.Tenancy().Project == project && ' '' \
	TestALaggingProvisionerNeverChangesWhoMayUseAGroup 'tenancy: the project'
mutate eviction-guard services/drainer/remove.go \
	'lifecycle.ForDrain(g, latest) == lifecycle.Evict' 'true' \
	TestALaggingDrainerEvictsNothingFromANodeWhoseDrainWasCalledOff 'a pod is evicted'
mutate edit-surge internal/rules/rollout/budget.go \
	'n.Retirement == v1.NodeRetired_SCALE_IN && !n.Excess,' 'n.Retired() && n.StandsIn,' \
	TestEditingTheTemplateDuringARolloutKeepsToMaxSurge 'surge at the provider'
mutate stand-in internal/rules/rollout/budget.go \
	'b.availableWithout(old) - b.closedTo(old)' 'b.availableWithout(old)' \
	TestACordonedOrTaintedNodeStandsInForNoOther 'stand-in: '
mutate workloads internal/group/workloads.go \
	'return len(w.Drained()) > 0 || len(w.Unhealthy) > 0' 'return len(w.Unhealthy) > 0 && w.Unhealthy[0].GetTimedOut()' \
	TestAnImageOnWhichNoPodStartsHaltsAfterOneNode 'workloads: '
mutate last-pod services/drainer/successor.go \
	'if !found || !d.hasTimeForSuccessor(pod) ||' 'if found || !d.hasTimeForSuccessor(pod) ||' \
	TestSimulation 'last pod: '
mutate extra-pod services/drainer/successor.go \
	'return ignoreChanged(t.editPod(ctx, pod, pods.TakeBack))' 'return nil' \
	TestASuccessorThatIsNotNeededAnyMoreIsWithdrawn 'extra pod'
mutate one-at-a-time services/drainer/leaving.go \
	'if staying < needsReady {' 'if staying < 0 {' \
	TestTwoGroupsDoNotEvictCriticalReplicasTogether 'one at a time: '
mutate local-volume services/drainer/inspect.go \
	'len(local) > 0 {' 'len(local) > 1 {' \
	TestSimulation 'data: '
mutate work internal/rules/pods/holds.go \
	'case ControllerKind(pod) == jobKind:' 'case false:' \
	TestWorkHoldsADrainUntilItEnds 'work: '
mutate hooks services/drainer/hooks.go \
	'(asked || hooks.BeforeReady || hooks.Failed != nil)' 'true' \
	TestAHookHoldsADrainOrADeletion 'hooks: '
mutate cluster-limit services/scheduler/scheduler.go \
	'entry.ClaimSequence < own.ClaimSequence' 'entry.ClaimSequence < own.ClaimSequence && false' \
	TestALimitBoundsTheDrainsOfAllGroupsUnderTwoSchedulers 'limit across groups: '
mutate log-mark internal/engine/preflight/log.go \
	'if mark.Sequence == 0 {' 'if true {' \
	TestALogThatGoesBackToAnyPointOfAnyStoryHarmsNoMachine '(is stopped|creates, deletes, evictions)'
mutate not-found services/provisioner/missing.go \
	'if err == nil && kube.KubeletReports(node) {' 'if node == nil && kube.KubeletReports(node) {' \
	TestALyingProviderAtAnyPointOfAnyStoryCostsNoNodeThatReports 'is deleted while its kubelet reports'
mutate local-clock internal/engine/view/clock.go \
	'return v.clock.Now()' 'return time.Now()' \
	TestSkewChangesNoOutcomeOfAnyStory 'Not equal'
mutate dirty-nodes services/observer/observer.go \
	'o.loop.WakeOwner(name)' 'o.loop.Wake(entry.ID)' \
	TestSimulation 'a decision that skipped nodes'
mutate node-index internal/rules/rollout/rollout.go \
	'return n.Active() && !p.due(n)' 'return n.Active() && !p.due(n) && n.Name != ""' \
	TestSimulation 'the index of the nodes disagrees'
mutate swap-room services/autoscaler/swap.go \
	'reason, waves := s.whyNotNow(snapshot, w)' 'reason, waves := "", []*v1.EvictionWave(nil)' \
	TestASwapThatFailsLeavesTheGroupAsItWas 'swaps: '
mutate zone-of-volumes services/drainer/inspect.go \
	'found.ZonalVolumes = hasZones &&' 'found.ZonalVolumes = !hasZones &&' \
	TestARolloutGoesOnElsewhereWhileAZoneWithVolumesHasNoMachines 'volumes: '

if ((tried == 0 || ($# > 0 && tried != $#))); then
	echo "the mutations are:$known" >&2
	exit 1
fi
