package admission_test

import (
	"encoding/json"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v3"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/testing/protocmp"

	configv1 "github.com/drover-project/drover/internal/gen/config/v1"
	"github.com/drover-project/drover/internal/group"
	"github.com/drover-project/drover/internal/rules/admission"
	"github.com/drover-project/drover/internal/rules/catalog"
	"github.com/drover-project/drover/internal/testing/grouptest"
	v1 "github.com/drover-project/drover/pkg/api/v1"
	"github.com/drover-project/drover/pkg/provider"
)

var groupID = group.ID("test", "dev", "web", 0)

func newCluster() admission.Cluster {
	return admission.Cluster{
		Completed: catalog.AsWritten(catalog.Builtin()),
		Defaults: &configv1.Defaults{
			Preset: "4vcpu-16gb", SubnetId: "subnet-a",
			BootDisk: &v1.DiskSpec{Size: &v1.DiskSpec_SizeGibibytes{SizeGibibytes: 100}, Type: v1.DiskSpec_NETWORK_SSD},
		},
		Traits: provider.Traits{Name: "roomy", Honours: []string{
			"zone", "gpu_cluster", "network_interfaces", "cloud_init_user_data", "filesystems", "boot_disk", "service_account_id",
			"gpu_settings", "preemptible", "nvlink", "reservation_policy", "local_disks",
		}},
		ControlPlane: func() (string, error) { return "1.33", nil },
	}
}

// spec returns a small valid spec with patches on top. A patch is the inside of a YAML flow mapping, and null removes.
func spec(t require.TestingT, patches ...string) *v1.NodeGroupSpec {
	merged := map[string]any{}
	for _, patch := range slices.Concat([]string{"fixed_node_count: 2, template: {resources: {platform: cpu-e2}}"}, patches) {
		var fields map[string]any
		require.NoError(t, yaml.Unmarshal([]byte("{"+patch+"}"), &fields))
		merge(merged, fields)
	}
	text, err := json.Marshal(merged)
	require.NoError(t, err)
	parsed := &v1.NodeGroupSpec{}
	require.NoError(t, protojson.Unmarshal(text, parsed))
	return parsed
}

func merge(into, from map[string]any) {
	for key, value := range from {
		inner, isMap := value.(map[string]any)
		if old, wasMap := into[key].(map[string]any); isMap && wasMap {
			merge(old, inner)
		} else {
			into[key] = value
		}
	}
}

func template(patch string) string { return "template: {" + patch + "}" }

// live is a group whose every change has passed admission.
type live struct {
	*grouptest.History

	t       require.TestingT
	cluster admission.Cluster
}

func admitted(t require.TestingT, cluster admission.Cluster, created *v1.NodeGroupCreated) *live {
	g := &live{History: grouptest.New(t, created.GetSpec()), t: t, cluster: cluster}
	g.Group, g.Commits = nil, nil
	g.Record("", created)
	return g
}

func create(t *testing.T, patches ...string) *live { return createIn(t, newCluster(), patches...) }

func createIn(t *testing.T, cluster admission.Cluster, patches ...string) *live {
	created, err := cluster.Create(groupID, "web", nil, spec(t, patches...))
	require.NoError(t, err)
	return admitted(t, cluster, created)
}

// record commits the result of an action, and returns its event, which is nil if it changed nothing.
func (g *live) record(event *v1.NodeGroupUpdated, err error) *v1.NodeGroupUpdated {
	require.NoError(g.t, err)
	if event != nil {
		g.Record("", event)
	}
	return event
}

// apply replaces the whole spec, as applying a file does.
func (g *live) apply(patches ...string) *v1.NodeGroupUpdated {
	return g.record(g.cluster.Update(g.Group, g.Labels, spec(g.t, patches...)))
}

// respell applies a spec that means what the group's does. Nothing may change but the spec and the record of changes.
func (g *live) respell(written *v1.NodeGroupSpec) {
	before := g.Checkpoint()
	event := g.record(g.cluster.Update(g.Group, g.Labels, written))
	require.Empty(g.t, cmp.Diff(written, g.Spec, protocmp.Transform()))
	require.NotEmpty(g.t, event.GetChanges())
	require.Equal(g.t, before.GetResourceVersion()+1, g.ResourceVersion)
	require.NotNil(g.t, g.Operation(g.LastCommitID).GetStatus(), "its operation is not finished")
	require.Empty(g.t, cmp.Diff(before, g.Checkpoint(), protocmp.Transform(), protocmp.IgnoreFields(before,
		"spec", "version", "resource_version", "last_commit_id", "last_commit_at", "updated_at", "operations", "status_events")))
	require.Nil(g.t, g.record(g.cluster.Update(g.Group, g.Labels, written)), "applying twice")
}

func (g *live) addNode() {
	g.Record(g.NewNodeName(g.Now), &v1.NodeRequested{Revision: g.Current().Number})
	g.Boot(g.Requested()...)
}

func (g *live) image() string {
	return group.ImageVersion(g.Current().Image) + " " + g.Current().Image.GetOs()
}

// olderCluster is newCluster before its catalog got the second image of 1.33.
func olderCluster() admission.Cluster {
	cluster := newCluster()
	cluster.Catalog.Images = slices.DeleteFunc(cluster.Catalog.Images, func(image *v1.Image) bool { return image.GetInfraVersion() == 2 })
	return cluster
}

func requireProblem(t *testing.T, err error, field, wayOut string) {
	t.Helper()
	var problems admission.Problems
	require.ErrorAs(t, err, &problems)
	require.Len(t, problems, 1)
	require.Equal(t, field, problems[0].Field)
	require.Contains(t, problems[0].Message, wayOut)
	require.Regexp(t, `^.+; .+$`, problems[0].Message, "a message gives the cause, and then the way out")
}
