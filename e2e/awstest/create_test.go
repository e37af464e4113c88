package awstest_test

import (
	"context"
	"crypto/rand"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/drover-project/drover/e2e/awstest"
	"github.com/drover-project/drover/internal/providers/nebius/nebiustest"
	v1 "github.com/drover-project/drover/pkg/api/v1"
	"github.com/drover-project/drover/pkg/provider"
)

const runInstances = "ec2:RunInstances"

func (f *fixture) assertLaunch(id string, want map[string]string) awstest.Launch {
	launches := f.Launches()
	launch := launches[slices.IndexFunc(launches, func(l awstest.Launch) bool { return l.ID == id })]
	for parameter, value := range want {
		assert.Equal(f, value, launch.Form.Get(parameter), parameter)
	}
	return launch
}

func TestAPlainRequestGetsSafeDefaults(t *testing.T) {
	f := start(t)
	f.Settings.InstanceProfile, f.Settings.Tags = "nodes", map[string]string{"kubernetes.io/cluster/prod": "owned"}
	f.AddInstanceProfile("nodes")
	id := f.create("web-1")

	f.assertLaunch(id, map[string]string{
		"InstanceType": "m6i.large", "ImageId": awstest.Image, "IamInstanceProfile.Name": "nodes", "InstanceMarketOptions.MarketType": "",
		"Placement.AvailabilityZone": awstest.ZoneA, "NetworkInterface.1.SubnetId": f.Settings.GetSubnets()[0].GetId(),
		"NetworkInterface.1.SecurityGroupId.1": f.Settings.GetSecurityGroups()[0], "NetworkInterface.1.AssociatePublicIpAddress": "false",
		"MetadataOptions.HttpTokens": "required", "MetadataOptions.HttpPutResponseHopLimit": "1",
		"BlockDeviceMapping.1.DeviceName": "/dev/sda1", "BlockDeviceMapping.1.Ebs.VolumeSize": "64", "BlockDeviceMapping.1.Ebs.VolumeType": "gp3",
		"BlockDeviceMapping.1.Ebs.Encrypted": "true", "BlockDeviceMapping.1.Ebs.DeleteOnTermination": "true",
		"TagSpecification.2.ResourceType": "volume", "TagSpecification.3.ResourceType": "network-interface",
	})
	assert.Contains(t, f.Instance(id).Tags, types.Tag{Key: new("kubernetes.io/cluster/prod"), Value: new("owned")})
	assert.Contains(t, f.Instance(id).Tags, types.Tag{Key: new("Name"), Value: new("web-1")})
}

func TestAnInstanceGetsTheClusterTagOfItsSecurityGroup(t *testing.T) {
	f := start(t)
	f.provider.HasCloudController = true
	require.ErrorContains(t, f.provider.Check(t.Context()), "out of its load balancers")
	_, err := f.EC2.CreateTags(t.Context(), &ec2.CreateTagsInput{
		Resources: f.Settings.GetSecurityGroups(), Tags: []types.Tag{{Key: new("kubernetes.io/cluster/prod"), Value: new("shared")}},
	})
	require.NoError(t, err)

	f.reopen()
	f.provider.HasCloudController = true
	require.NoError(t, f.provider.Check(t.Context()))
	assert.Contains(t, f.Instance(f.create("web-1")).Tags, types.Tag{Key: new("kubernetes.io/cluster/prod"), Value: new("owned")})
}

func TestEachFieldOfTheTemplateReachesTheInstance(t *testing.T) {
	f := start(t)
	f.Settings.InstanceProfile, f.Settings.MetadataHopLimit = "nodes", 2
	profile, userData := f.AddInstanceProfile("gpu"), "#cloud-config\nruncmd: [echo größe]\n"
	vpc := f.Existing(nil).VpcId
	subnet, err := f.EC2.CreateSubnet(t.Context(), &ec2.CreateSubnetInput{VpcId: vpc, AvailabilityZone: new(awstest.ZoneB), CidrBlock: new("10.1.9.0/24")})
	require.NoError(t, err)
	group, err := f.EC2.CreateSecurityGroup(t.Context(), &ec2.CreateSecurityGroupInput{GroupName: new("gpu"), Description: new("gpu"), VpcId: vpc})
	require.NoError(t, err)

	id := f.create("gpu-1", spot, func(r *provider.Request) {
		r.UserData, r.Template.ServiceAccountId = userData, profile
		r.Template.BootDisk = &v1.DiskSpec{Size: &v1.DiskSpec_SizeBytes{SizeBytes: 100<<30 + 1}, Type: v1.DiskSpec_NETWORK_HDD}
		r.Template.NetworkInterfaces = []*v1.NetworkInterfaceTemplate{{
			SubnetId: *subnet.Subnet.SubnetId, PublicIpAddress: &v1.PublicIPAddress{}, SecurityGroups: []*v1.SecurityGroup{{Id: *group.GroupId}},
		}}
	})

	launch := f.assertLaunch(id, map[string]string{
		"IamInstanceProfile.Arn": profile, "IamInstanceProfile.Name": "", "MetadataOptions.HttpPutResponseHopLimit": "2",
		"InstanceMarketOptions.MarketType": "spot", "InstanceMarketOptions.SpotOptions.SpotInstanceType": "one-time",
		"Placement.AvailabilityZone": awstest.ZoneB, "NetworkInterface.1.SubnetId": *subnet.Subnet.SubnetId,
		"NetworkInterface.1.SecurityGroupId.1": *group.GroupId, "NetworkInterface.1.SecurityGroupId.2": "", "NetworkInterface.1.AssociatePublicIpAddress": "true",
		"BlockDeviceMapping.1.Ebs.VolumeSize": "101", "BlockDeviceMapping.1.Ebs.VolumeType": "standard", "TagSpecification.4.ResourceType": "spot-instances-request",
	})
	parts, err := nebiustest.Parts(launch.UserData)
	require.NoError(t, err)
	assert.Equal(t, userData, parts[0].Text)
}

func TestTheMachineWorksOutTheProviderIDThatCreateReturns(t *testing.T) {
	f := start(t)
	id := f.create("web-1", func(r *provider.Request) { r.Zone = awstest.ZoneB })
	files, err := nebiustest.JoinFiles(f.Launches()[0].UserData)
	require.NoError(t, err)
	file := filepath.Join(t.TempDir(), "instance-id")
	run := func() (string, error) {
		settings := strings.ReplaceAll(files["settings"], "/var/lib/cloud/data/instance-id", file)
		output, err := exec.Command("sh", "-ec", settings+`sh -ec "$id_command"`).Output()
		return string(output), err
	}

	require.NoError(t, os.WriteFile(file, nil, 0o600))
	_, err = run()
	require.Error(t, err, "half an ID would stay on the Node for good")

	require.NoError(t, os.WriteFile(file, []byte(id+"\n"), 0o600))
	printed, err := run()
	require.NoError(t, err)
	assert.Equal(t, "aws:///"+awstest.ZoneB+"/"+id+"\n", printed)
	assert.Equal(t, printed, f.get("web-1").ProviderID+"\n")
	assert.Contains(t, files["labels"], "topology.kubernetes.io/zone="+awstest.ZoneB)
}

func TestLostRepliesAndThrottlingMakeOneInstance(t *testing.T) {
	f := start(t)
	throttled := awstest.Fault{Code: "RequestLimitExceeded"}
	f.ListLate(5)
	f.Inject(runInstances, throttled, awstest.Fault{LoseReply: true}, throttled, awstest.Fault{Code: "InternalError"}, awstest.Fault{LoseReply: true})
	f.Inject("ec2:DescribeInstances", throttled, throttled, throttled)

	id := f.create("web-1")

	assert.Equal(t, []string{id}, f.Live())
	assert.Equal(t, 6, f.Calls(runInstances))
}

func TestAnotherProcessFindsTheUnlistedInstanceOfAnUnansweredCreate(t *testing.T) {
	for name, change := range map[string]func(*provider.Request){
		"with the same request": func(*provider.Request) {},
		"with another join":     func(r *provider.Request) { r.Join.CA = "renewed" },
	} {
		t.Run(name, func(t *testing.T) {
			f := start(t)
			f.ListLate(4)
			f.Inject(runInstances, slices.Repeat([]awstest.Fault{{LoseReply: true}}, 10)...)
			err := f.tryCreate("web-1")
			for _, class := range []error{provider.ErrInvalid, provider.ErrQuota, provider.ErrNoCapacity, provider.ErrNotFound} {
				require.NotErrorIs(t, err, class)
			}

			f.reopen()
			_, err = f.provider.Get(t.Context(), "web-1")
			require.ErrorIs(t, err, provider.ErrNotListed)
			assert.Equal(t, []string{f.create("web-1", change)}, f.Live())
		})
	}
}

func TestAnInstanceThatDropsOutOfTheListIsNotGone(t *testing.T) {
	f := start(t)
	id := f.create("web-1")

	f.Unlist(id, 3)
	assert.Equal(t, id, f.idOf("web-1"))

	f.Unlist(id, -1)
	ctx, cancel := context.WithCancel(t.Context())
	deleted, reads := make(chan error), f.Calls("ec2:DescribeInstances")
	go func() { deleted <- f.provider.Delete(ctx, "web-1") }()
	f.await("some reads", func() bool { return f.Calls("ec2:DescribeInstances") > reads+3 })
	cancel()
	require.ErrorContains(t, <-deleted, "EC2 doesn't list "+id)
	assert.Equal(t, []string{id}, f.Live())
}

func TestARefusalHasItsClassAndIsNotRepeated(t *testing.T) {
	f := start(t)
	for code, class := range map[string]error{
		"VcpuLimitExceeded": provider.ErrQuota, "MaxSpotInstanceCountExceeded": provider.ErrQuota,
		"InsufficientInstanceCapacity": provider.ErrNoCapacity, "InsufficientFreeAddressesInSubnet": provider.ErrNoCapacity,
		"Unsupported": provider.ErrInvalid, "InvalidParameterValue": provider.ErrInvalid,
	} {
		before := f.Calls(runInstances)
		f.Inject(runInstances, awstest.Fault{Code: "RequestLimitExceeded"}, awstest.Fault{Code: code})
		err := f.tryCreate("web-1")
		require.ErrorIs(t, err, class, code)
		require.ErrorContains(t, err, "RunInstances: "+code)
		assert.Equal(t, before+2, f.Calls(runInstances), code)
	}
	assert.Empty(t, f.Instances())

	for _, passing := range []awstest.Fault{{Code: "InvalidParameterValue", Message: "Invalid IAM Instance Profile name"}, {Code: "InvalidGroup.NotFound"}} {
		f.Inject(runInstances, passing)
		require.NotErrorIs(t, f.tryCreate("web-1"), provider.ErrInvalid, "the spec needn't change for it to work")
	}

	f.Inject(runInstances, awstest.Fault{Code: "UnauthorizedOperation", Message: "No. Encoded authorization failure message: 0123"})
	require.EqualError(t, f.tryCreate("web-1"), "create the instance web-1: RunInstances is denied; check the role and its IAM policy: No.")

	f.Inject(runInstances, awstest.Fault{LoseReply: true}, awstest.Fault{Code: "VcpuLimitExceeded"})
	require.NotErrorIs(t, f.tryCreate("web-1"), provider.ErrQuota, "the first try has made an instance")
}

func TestAnInstanceThatFailsWhilePendingLeavesItsNameFree(t *testing.T) {
	f := start(t)
	for reason, class := range map[string]error{"Server.InsufficientInstanceCapacity": provider.ErrNoCapacity, "Client.VolumeLimitExceeded": provider.ErrQuota} {
		f.FailStarts(reason)
		require.ErrorIs(t, f.tryCreate("web-1"), class)
	}
	f.FailStarts("Client.InternalError")
	require.ErrorContains(t, f.tryCreate("web-1"), "KMS key")
	assert.Empty(t, f.list())

	// After an hour EC2 lists none of them, and still knows their tokens.
	for _, launch := range f.Launches() {
		f.Unlist(launch.ID, -1)
	}
	f.FailStarts("")
	f.reopen()
	assert.Equal(t, []string{f.create("web-1")}, f.Live())
}

func TestARequestThatCanNeverWorkIsInvalidAndNotSent(t *testing.T) {
	f := start(t)
	subnet := func(id string) []*v1.NetworkInterfaceTemplate { return []*v1.NetworkInterfaceTemplate{{SubnetId: id}} }
	for want, edit := range map[string]func(*provider.Request){
		"the zone eu-west-1c has no subnet": func(r *provider.Request) { r.Zone = "eu-west-1c" },
		"has no subnet subnet-00000000":     func(r *provider.Request) { r.Template.NetworkInterfaces = subnet("subnet-00000000") },
		"is in eu-west-1a, and not in": func(r *provider.Request) {
			r.Zone, r.Template.NetworkInterfaces = awstest.ZoneB, subnet(f.Settings.GetSubnets()[0].GetId())
		},
		"has no image ami-00000000": func(r *provider.Request) { r.Image.Id = "ami-00000000" },
		"needs a boot disk of 20 GiB": func(r *provider.Request) {
			r.Template.BootDisk = &v1.DiskSpec{Size: &v1.DiskSpec_SizeBytes{SizeBytes: 1 << 30}}
		},
		"bytes too long for EC2": func(r *provider.Request) {
			for range 1200 {
				r.UserData += rand.Text()
			}
		},
	} {
		err := f.tryCreate("web-1", edit)
		require.ErrorIs(t, err, provider.ErrInvalid)
		require.ErrorContains(t, err, want)
	}
	assert.Zero(t, f.Calls(runInstances))
}

func TestAnErrorThatQuotesTheUserDataIsWithheld(t *testing.T) {
	f := start(t)
	f.create("web-1")
	quoted := f.Launches()[0].Form.Get("UserData")
	f.Inject(runInstances, awstest.Fault{Code: "InvalidParameterValue", Message: "Value (" + quoted + ") is invalid"})
	require.ErrorContains(t, f.tryCreate("web-2"), "withheld")
}

func TestACopyOfAnInstanceIsNotDrovers(t *testing.T) {
	f := start(t)
	id := f.create("web-1")
	twin := f.Existing(func(input *ec2.RunInstancesInput) {
		input.TagSpecifications = []types.TagSpecification{{ResourceType: types.ResourceTypeInstance, Tags: f.Instance(id).Tags}}
	})

	require.NoError(t, f.provider.Delete(t.Context(), "web-1"))
	f.reopen()
	assert.Empty(t, f.list())
	require.NoError(t, f.provider.Delete(t.Context(), "web-1"))
	assert.Equal(t, []string{*twin.InstanceId}, f.Live())
}
