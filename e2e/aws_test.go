package e2e_test

import (
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/drover-project/drover/e2e/awstest"
	"github.com/drover-project/drover/e2e/testbed"
	"github.com/drover-project/drover/internal/group"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

type onAWS struct {
	*installation

	ec2 *awstest.Cloud
}

// configureAWS names only images, and lists the machines so seldom that only news from the queue can be noticed in time.
func configureAWS(t *testing.T) onAWS {
	cluster := newTenant(t, testbed.SharedControlPlane(t))
	cloud := awstest.Start(t, func(launch awstest.Launch) {
		assert.NoError(t, cluster.boot(launch.UserData, "aws:///"+launch.Form.Get("Placement.AvailabilityZone")+"/"+launch.ID))
	})
	d := configure(t, cluster, testbed.StartNATS(t), testbed.StartRedis(t))
	admin, err := clientcmd.BuildConfigFromFlags("", cluster.plane.Kubeconfig)
	require.NoError(t, err)
	version, err := cluster.client.Discovery().ServerVersion()
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(filepath.Join(d.dir, "ca.crt"), admin.CAData, 0o600))
	s := cloud.Settings
	replaceInFile(t, filepath.Join(d.dir, "drover.yaml"), "provider: {sim: {state_dir: sim, boot_time: 0.3s}}", fmt.Sprintf(`provider:
      aws: {region: %s, profile: %s, queue_url: %q, security_groups: [%s], subnets: [{zone: %s, id: %s}, {zone: %s, id: %s}]}
    join: {api_server: %q, ca_file: ca.crt}
    machines: {poll_interval: 1h}
    catalog:
      images:
        - {kubernetes_version: %s, infra_version: 1, os: ubuntu24.04, id: %s}
        - {kubernetes_version: %[10]s, infra_version: 1, os: ubuntu24.04, id: %[12]s}`,
		s.GetRegion(), s.GetProfile(), s.GetQueueUrl(), s.GetSecurityGroups()[0], awstest.ZoneA, s.GetSubnets()[0].GetId(), awstest.ZoneB, s.GetSubnets()[1].GetId(),
		admin.Host, version.Major+"."+version.Minor+".0", awstest.Image, awstest.ARMImage))
	return onAWS{d, cloud}
}

func (d onAWS) groupOf(spec string) string {
	return d.file(fmt.Sprintf("metadata: {name: %s}\nspec: {%s}", d.group, spec))
}

func (d onAWS) instanceOf(node string) string { return path.Base(d.kubeNode(node).Spec.ProviderID) }

// assertInstances checks that the instances, the Nodes and the log agree.
func (d onAWS) assertInstances() {
	d.t.Helper()
	var ids []string
	for _, name := range d.nodeNames() {
		ids = append(ids, d.instanceOf(name))
	}
	assert.ElementsMatch(d.t, ids, d.ec2.Live())
	assert.Equal(d.t, d.providerIDs(), d.servingNodes())
}

func TestAnAWSGroupIsCreatedRolledWarnedAndDeleted(t *testing.T) {
	t.Parallel()
	d := configureAWS(t)
	// A node whose create went unanswered stays for this long, and the default outlasts every wait.
	replaceInFile(t, filepath.Join(d.dir, "drover.yaml"), "poll_interval: 1h", "poll_interval: 1h, settle_time: 5s")
	d.bringUp()
	const spec = "fixed_node_count: 2, zones: [eu-west-1a, eu-west-1b], strategy: {max_surge: 2}, template: {resources: {platform: %s}, preemptible: {}, alternatives: [{platform: m6g.large}]}"
	offering := func(zone, platform, preset string) group.Offering {
		return group.Offering{Zone: zone, Platform: platform, Preset: preset, Preemptible: true}
	}
	awaitTrue(t, "the catalog", func() bool { return d.try("catalog").exitCode == 0 })
	d.refused(`no platform "m6i.lage"; use one that `+"`drover catalog`"+` lists, such as "m6i.large"`, "apply", "-f", d.groupOf(fmt.Sprintf(spec, "m6i.lage")))

	d.run("apply", "-f", d.groupOf(fmt.Sprintf(spec, "m6i.large")))
	d.awaitFleet(fleet{offering(awstest.ZoneA, "m6i.large", "2vcpu-8gb"): 1, offering(awstest.ZoneB, "m6i.large", "2vcpu-8gb"): 1})
	d.assertInstances()
	assert.InDelta(t, 0.1, d.get().GetStatus().GetCost().GetPerHour(), 1e-9, "the api has the provisioner's prices")
	d.deploy(2, 1)

	d.ec2.ListLate(2)
	// One lost reply hides an instance, and the other a refusal.
	for _, zone := range []string{awstest.ZoneA, awstest.ZoneB} {
		d.ec2.Inject("ec2:RunInstances", awstest.Fault{Zone: zone, LoseReply: true}, awstest.Fault{Zone: zone, Code: "RequestLimitExceeded"})
	}
	d.ec2.SellOut(func(launch awstest.Launch) string {
		if launch.Form.Get("InstanceType") == "m6i.xlarge" && launch.Form.Get("Placement.AvailabilityZone") == awstest.ZoneB {
			return "InsufficientInstanceCapacity"
		}
		return ""
	})
	first := d.nodeNames()
	d.run("apply", "-f", d.groupOf(fmt.Sprintf(spec, "m6i.xlarge")))
	awaitTrue(t, "the rollout", func() bool {
		return !slices.ContainsFunc(d.nodeNames(), func(name string) bool { return slices.Contains(first, name) })
	})
	d.awaitFleet(fleet{offering(awstest.ZoneA, "m6i.xlarge", "4vcpu-16gb"): 1, offering(awstest.ZoneB, "m6g.large", "2vcpu-8gb"): 1})
	d.assertInstances()
	assert.True(t, slices.ContainsFunc(d.events("MachineFailed"), func(e *v1.EventRecord) bool {
		failed := e.GetEvent().GetMachineFailed()
		return failed.GetClass() == v1.MachineFailed_PASSING && strings.Contains(failed.GetMessage(), "InsufficientInstanceCapacity")
	}), "a refusal after a lost reply leaves open whether there is an instance")
	for _, launch := range d.ec2.Launches() {
		assert.Equal(t, launch.Form.Get("InstanceType") == "m6g.large", launch.Form.Get("ImageId") == awstest.ARMImage)
	}

	d.ec2.ListLate(0)
	d.awaitServing(workload, 2)
	warned := d.busyNode()
	id := d.instanceOf(warned)
	d.ec2.Warn(id, time.Now())
	awaitTrue(t, "the warned node to go", func() bool { return !slices.Contains(d.nodeNames(), warned) })
	d.awaitRollout()
	d.assertInstances()
	assert.Equal(t, warned, d.onlyEvent("PreemptionAnnounced").GetNode())
	assert.Contains(t, strings.Join(strings.Fields(d.run("why", warned)), " "), "the provider warned that it would preempt its machine")
	d.run("replay", d.group, "--verify")

	d.run("delete", d.group, "--force", "--timeout", rolloutTimeout)
	assert.Empty(t, d.ec2.Live())
	assert.Empty(t, d.kubeNodes())
}

func TestAnAWSInstanceIsAdoptedAndReplacedForItsScheduledEvent(t *testing.T) {
	t.Parallel()
	d := configureAWS(t)
	replaceInFile(t, filepath.Join(d.dir, "drover.yaml"), "poll_interval: 1h", "poll_interval: 1s")
	d.ec2.Inject("ec2:DescribeInstanceTypes", slices.Repeat([]awstest.Fault{{Code: "UnauthorizedOperation"}}, 1000)...)
	id, name := *d.ec2.Existing(nil).InstanceId, d.name+"-old"
	_, err := d.client.CoreV1().Nodes().Create(t.Context(), &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{"pool": d.name}, Annotations: map[string]string{testbed.KWOKAnnotation: "fake"}},
		Spec:       corev1.NodeSpec{ProviderID: "aws:///" + awstest.ZoneA + "/" + id},
	}, metav1.CreateOptions{})
	require.NoError(t, err)
	file := d.groupOf("fixed_node_count: 1, adopt: {node_selector: {pool: " + d.name + "}}, template: {resources: {platform: m6i.large}}")

	process := startReplica(t, "serve", "all", "--config", filepath.Join(d.dir, "drover.yaml"))
	d.server = process.url()
	awaitTrue(t, "the api to say why it has no catalog", func() bool {
		return strings.Contains(d.try("apply", "-f", file).stderr, "DescribeInstanceTypes is denied")
	})
	d.ec2.Heal("ec2:DescribeInstanceTypes")
	awaitTrue(t, "the catalog", func() bool { return d.try("catalog").exitCode == 0 })
	d.run("apply", "-f", file)
	d.awaitRollout()
	awaitTrue(t, "the instance to be tagged", func() bool { return len(d.ec2.Instance(id).Tags) > 0 })
	assert.Equal(t, []string{id}, d.ec2.Live())

	d.ec2.Schedule(id, "instance-retirement", time.Now().Add(48*time.Hour))
	awaitTrue(t, "the instance to be terminated", func() bool { return !slices.Contains(d.ec2.Live(), id) })
	d.awaitRollout()
	d.assertInstances()
	assert.Equal(t, v1.NodeRetired_MAINTENANCE, d.onlyEvent("NodeRetired").GetEvent().GetNodeRetired().GetReason())

	d.run("delete", d.group, "--timeout", rolloutTimeout)
	assert.Empty(t, d.ec2.Live())
}
