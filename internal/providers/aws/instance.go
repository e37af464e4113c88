package aws

import (
	"context"
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	awssdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/drover-project/drover/internal/providers/tagkeys"
	"github.com/drover-project/drover/pkg/provider"
)

// The keys have no slash, which an instance that shows its tags in its metadata would refuse.
const (
	tagPrefix = "drover-"
	// tagNode has the name of the instance's Node, and on an adopted one tagInstance has its own id. A release leaves both,
	// so that the machine keeps its name.
	tagNode     = tagPrefix + "node"
	tagInstance = tagPrefix + "instance"
	// tagAdoptedBy names the installation and the cluster that know an adopted instance by that name. Another cluster may
	// well have a Node of the same name.
	tagAdoptedBy = tagPrefix + "adopted-by"
	// tagPreemptAt keeps a warning from the queue for the next provisioner.
	tagPreemptAt = tagPrefix + "preempt-at"
)

var tagKeys = tagkeys.Keys{Installation: tagPrefix + "installation", Cluster: tagPrefix + "cluster", Group: tagPrefix + "group", Revision: tagPrefix + "revision"}

func asTags(values map[string]string) (tags []types.Tag) {
	for _, key := range slices.Sorted(maps.Keys(values)) {
		tags = append(tags, types.Tag{Key: new(key), Value: new(values[key])})
	}
	return tags
}

func tagOf(instance *types.Instance, key string) string {
	for _, tag := range instance.Tags {
		if awssdk.ToString(tag.Key) == key {
			return awssdk.ToString(tag.Value)
		}
	}
	return ""
}

func tagsOf(instance *types.Instance) provider.Tags {
	values := map[string]string{}
	for _, key := range tagKeys.All() {
		values[key] = tagOf(instance, key)
	}
	return tagKeys.Tags(values)
}

func idOf(instance *types.Instance) string { return awssdk.ToString(instance.InstanceId) }

func zoneOf(instance *types.Instance) string {
	if instance.Placement == nil {
		return ""
	}
	return awssdk.ToString(instance.Placement.AvailabilityZone)
}

// tokenPrefix starts the client token of each launch for a name. The launch's number follows it.
func tokenPrefix(name string) string {
	sum := sha256.Sum256([]byte(name))
	return fmt.Sprintf("drover-%x-", sum[:20])
}

// nameOf returns what Drover calls the instance. It is empty for one that has only been given a copy of another's tags.
func nameOf(instance *types.Instance) string {
	name := tagOf(instance, tagNode)
	if tagOf(instance, tagInstance) == idOf(instance) || strings.HasPrefix(awssdk.ToString(instance.ClientToken), tokenPrefix(name)) {
		return name
	}
	return ""
}

func (p *Provider) adopter() string { return p.Installation + "/" + p.Cluster }

func (p *Provider) adoptedElsewhere(instance *types.Instance) bool {
	return tagOf(instance, tagInstance) == idOf(instance) && tagOf(instance, tagAdoptedBy) != p.adopter()
}

// providerID is the form that AWS's cloud controller gives to Nodes, and that its CSI driver reads.
func providerID(zone, id string) string { return "aws:///" + zone + "/" + id }

func isIn(instance *types.Instance, states ...types.InstanceStateName) bool {
	return instance.State != nil && slices.Contains(states, instance.State.Name)
}

func terminated(instance *types.Instance) bool {
	return isIn(instance, types.InstanceStateNameTerminated)
}

// ending reports whether the instance is terminated, or can no longer be anything else.
func ending(instance *types.Instance) bool {
	return isIn(instance, types.InstanceStateNameShuttingDown, types.InstanceStateNameTerminated)
}

func stopped(instance *types.Instance) bool { return isIn(instance, types.InstanceStateNameStopped) }

// settled reports whether the instance is on its way to no other state.
func settled(instance *types.Instance) bool {
	return isIn(instance, types.InstanceStateNameRunning, types.InstanceStateNameStopped, types.InstanceStateNameTerminated)
}

func isSpot(instance *types.Instance) bool {
	return instance.InstanceLifecycle == types.InstanceLifecycleTypeSpot
}

// reasonOf says why the instance last left the state running, or never reached it.
func reasonOf(instance *types.Instance) (code, message string) {
	if instance.StateReason == nil {
		return "", ""
	}
	return awssdk.ToString(instance.StateReason.Code), awssdk.ToString(instance.StateReason.Message)
}

func preempted(instance *types.Instance) bool {
	code, _ := reasonOf(instance)
	return (code == "Server.SpotInstanceTermination" || code == "Server.SpotInstanceShutdown") &&
		!isIn(instance, types.InstanceStateNamePending, types.InstanceStateNameRunning)
}

func (p *Provider) describe(ctx context.Context, instance *types.Instance) (provider.Machine, error) {
	if terminated(instance) {
		return p.machineOf(instance, notice{}), nil
	}
	notices, err := p.notices(ctx, idOf(instance))
	if err != nil {
		return provider.Machine{}, err
	}
	return p.machineOf(instance, notices[idOf(instance)]), nil
}

func (p *Provider) machineOf(instance *types.Instance, next notice) provider.Machine {
	machine := provider.Machine{
		Name: nameOf(instance), ProviderID: providerID(zoneOf(instance), idOf(instance)), Tags: tagsOf(instance),
		Stopped: stopped(instance) || ending(instance) || preempted(instance), Preempted: preempted(instance), Maintenance: next.Maintenance,
	}
	preemptAt, _ := time.Parse(time.RFC3339, tagOf(instance, tagPreemptAt))
	if heard := p.memory.of(idOf(instance)).preemptAt; !heard.IsZero() {
		preemptAt = heard
	}
	if warningHolds(instance, preemptAt) {
		machine.PreemptAt = preemptAt
	}
	return machine
}
