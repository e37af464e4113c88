package awstest_test

import (
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/drover-project/drover/e2e/awstest"
	"github.com/drover-project/drover/pkg/provider"
)

func nodeOf(instance types.Instance) provider.Node {
	return provider.Node{Name: *instance.PrivateDnsName, ProviderID: "aws:///" + awstest.ZoneA + "/" + *instance.InstanceId}
}

func TestANodeIsKnownByEachFormOfItsProviderIDOrByItsAddressAndName(t *testing.T) {
	f := start(t)
	for _, describe := range []func(types.Instance) provider.Node{
		nodeOf,
		func(i types.Instance) provider.Node {
			return provider.Node{Name: "a", ProviderID: "aws:////" + *i.InstanceId}
		},
		func(i types.Instance) provider.Node { return provider.Node{Name: "b", ProviderID: *i.InstanceId} },
		func(i types.Instance) provider.Node {
			host, _, _ := strings.Cut(*i.PrivateDnsName, ".")
			return provider.Node{Name: host, Addresses: []string{"fd00::1", *i.PrivateIpAddress}}
		},
	} {
		instance := f.Existing(nil)
		machine, err := f.provider.Adopt(t.Context(), describe(instance), tags)
		require.NoError(t, err)
		assert.Equal(t, nodeOf(instance).ProviderID, machine.ProviderID)
	}
}

func TestAnInstanceIsLeftAloneIfItMayBeAnotherOrHasAnotherOwner(t *testing.T) {
	f := start(t)
	tagged := func(key string) provider.Node {
		return nodeOf(f.Existing(func(input *ec2.RunInstancesInput) {
			input.TagSpecifications = []types.TagSpecification{{ResourceType: types.ResourceTypeInstance, Tags: []types.Tag{{Key: &key, Value: new("x")}}}}
		}))
	}
	elsewhere := f.Existing(func(input *ec2.RunInstancesInput) { input.SubnetId = nil })
	for want, node := range map[string]provider.Node{
		"an Auto Scaling group": tagged("aws:autoscaling:groupName"),
		"Karpenter":             tagged("karpenter.sh/nodepool"),
		"would be deleted with it": nodeOf(f.Existing(func(input *ec2.RunInstancesInput) {
			input.BlockDeviceMappings = []types.BlockDeviceMapping{{DeviceName: new("/dev/sdf"), Ebs: &types.EbsBlockDevice{VolumeSize: new(int32(9)), DeleteOnTermination: new(true)}}}
		})),
		"match the Node":       {Name: "clone", ProviderID: nodeOf(f.Existing(nil)).ProviderID, Addresses: []string{*f.Existing(nil).PrivateIpAddress}},
		"0 instances of":       {Name: "other-name", Addresses: []string{*f.Existing(nil).PrivateIpAddress}},
		"instances of eu-west": {Name: *elsewhere.PrivateDnsName, Addresses: []string{*elsewhere.PrivateIpAddress}},
	} {
		_, err := f.provider.Adopt(t.Context(), node, tags)
		require.ErrorIs(t, err, provider.ErrNotFound)
		require.ErrorContains(t, err, want)
	}
	assert.Zero(t, f.Calls("ec2:CreateTags"))
}

func TestAnAdoptedInstanceIsNotTerminatedWithADataVolume(t *testing.T) {
	f := start(t)
	instance := f.Existing(func(input *ec2.RunInstancesInput) {
		input.BlockDeviceMappings = []types.BlockDeviceMapping{{DeviceName: new("/dev/sdf"), Ebs: &types.EbsBlockDevice{VolumeSize: new(int32(9)), DeleteOnTermination: new(false)}}}
	})
	node := nodeOf(instance)
	_, err := f.provider.Adopt(t.Context(), node, tags)
	require.NoError(t, err)
	_, err = f.EC2.ModifyInstanceAttribute(t.Context(), &ec2.ModifyInstanceAttributeInput{
		InstanceId:          instance.InstanceId,
		BlockDeviceMappings: []types.InstanceBlockDeviceMappingSpecification{{DeviceName: new("/dev/sdf"), Ebs: &types.EbsInstanceBlockDeviceSpecification{DeleteOnTermination: new(true)}}},
	})
	require.NoError(t, err)

	require.ErrorContains(t, f.provider.Delete(t.Context(), node.Name), "turn DeleteOnTermination off")
	assert.Equal(t, []string{*instance.InstanceId}, f.Live())
}

func TestASpotInstanceIsAdoptedUnlessItsRequestWouldReplaceIt(t *testing.T) {
	f := start(t)
	for kind, adopted := range map[types.SpotInstanceType]bool{types.SpotInstanceTypeOneTime: true, types.SpotInstanceTypePersistent: false} {
		_, err := f.provider.Adopt(t.Context(), nodeOf(f.ExistingSpot(kind)), tags)
		assert.Equal(t, adopted, err == nil, "%s: %v", kind, err)
	}
}

func TestTwoClustersEachAdoptTheirNodeOfOneName(t *testing.T) {
	f := start(t)
	ids := map[string]string{}
	for _, cluster := range []string{"prod", "lab"} {
		f.reopen()
		f.provider.Cluster = cluster
		node, own := nodeOf(f.Existing(nil)), tags
		node.Name, own.Cluster = "worker-1", cluster
		_, err := f.provider.Adopt(t.Context(), node, own)
		require.NoError(t, err)
		ids[cluster] = node.ProviderID
	}
	for cluster, id := range ids {
		f.reopen()
		f.provider.Cluster = cluster
		assert.Equal(t, id, f.get("worker-1").ProviderID)
	}
}

func TestAnInstanceThatMovedToAnotherClusterGivesUpItsName(t *testing.T) {
	f := start(t)
	prod := f.provider
	prod.Cluster = tags.Cluster
	f.reopen()
	lab, labTags := f.provider, tags
	lab.Cluster, labTags.Cluster = "lab", "lab"
	moved, next := nodeOf(f.Existing(nil)), nodeOf(f.Existing(nil))
	next.Name = moved.Name
	_, err := prod.Adopt(t.Context(), moved, tags)
	require.NoError(t, err)
	require.NoError(t, prod.Release(t.Context(), moved.Name))
	_, err = lab.Adopt(t.Context(), moved, labTags)
	require.NoError(t, err)

	_, err = prod.Get(t.Context(), moved.Name)
	require.ErrorIs(t, err, provider.ErrNotFound)
	machine, err := prod.Adopt(t.Context(), next, tags)
	require.NoError(t, err)
	assert.Equal(t, next.ProviderID, machine.ProviderID)
}
