package nebius_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/encoding/prototext"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/testing/protocmp"
	"google.golang.org/protobuf/types/known/structpb"

	computev1 "github.com/nebius/gosdk/proto/nebius/compute/v1"

	"github.com/drover-project/drover/internal/providers/nebius"
	"github.com/drover-project/drover/internal/providers/nebius/nebiustest"
	v1 "github.com/drover-project/drover/pkg/api/v1"
	"github.com/drover-project/drover/pkg/provider"
)

func parse[M proto.Message](t *testing.T, into M, text string) M {
	require.NoError(t, prototext.Unmarshal([]byte(text), into))
	return into
}

func fullRequest(t *testing.T) provider.Request {
	request := requestFor("node-a")
	request.Template = parse(t, &v1.NodeTemplate{}, `
		resources {platform: "cpu-d3" preset: "8vcpu-32gb"}
		gpu_cluster {id: "computegpucluster-1"}
		network_interfaces {subnet_id: "vpcsubnet-test" public_ip_address {} security_groups {id: "one"} security_groups {id: "two"}}
		filesystems {attach_mode: READ_ONLY mount_tag: "data" existing_filesystem {id: "computefilesystem-1"}}
		boot_disk {size_bytes: 99857989632 block_size_bytes: 8192 type: NETWORK_SSD_IO_M3}
		service_account_id: "serviceaccount-node"
		preemptible {}
		nvlink {nvl_instance_group_id: "computenvl-1"}
		reservation_policy {policy: STRICT reservation_ids: ["b", "a"]}
		local_disks {passthrough_group {requested: true} config {none: true}}
		max_pods: 42`)
	return request
}

// received returns the spec that the server gets for a request, or nil if the request is invalid.
func (w *world) received(request provider.Request) *computev1.InstanceSpec {
	w.t.Helper()
	if _, err := w.Create(w.t.Context(), request); err != nil {
		require.ErrorIs(w.t, err, provider.ErrInvalid)
	}
	spec := w.cloud.Instance(request.Name).GetSpec()
	require.NoError(w.t, w.Delete(w.t.Context(), request.Name))
	return spec
}

func TestAFullTemplateBecomesThisInstance(t *testing.T) {
	w, request := newWorld(t), fullRequest(t)
	w.create(request)

	want := parse(t, &computev1.InstanceSpec{}, `
		hostname: "node-a"
		resources {platform: "cpu-d3" preset: "8vcpu-32gb"}
		gpu_cluster {id: "computegpucluster-1"}
		network_interfaces {name: "eth0" subnet_id: "vpcsubnet-test" ip_address {} public_ip_address {} security_groups {id: "one"} security_groups {id: "two"}}
		filesystems {attach_mode: READ_ONLY mount_tag: "data" existing_filesystem {id: "computefilesystem-1"}}
		boot_disk {attach_mode: READ_WRITE managed_disk {
			name: "node-a-boot" spec {size_bytes: 99857989632 block_size_bytes: 8192 type: NETWORK_SSD_IO_M3 source_image_id: "computeimage-test"}
		}}
		service_account_id: "serviceaccount-node"
		preemptible {on_preemption: STOP}
		recovery_policy: FAIL
		nvl_instance_group_id: "computenvl-1"
		reservation_policy {policy: STRICT reservation_ids: ["b", "a"]}
		local_disks {passthrough_group {requested: true}}`)
	instance := w.cloud.Instance("node-a")
	var err error
	request.ProviderIDCommand = nebius.PrintProviderID
	want.CloudInitUserData, err = request.CloudInit("", nil)
	require.NoError(t, err)
	assert.Empty(t, cmp.Diff(want, instance.GetSpec(), protocmp.Transform()))
	assert.Equal(t, map[string]string{
		"drover-installation": "test", "drover-cluster": "one", "drover-group": "mk8snodegroup-test", "drover-revision": "1",
		"drover-provider-id": "instance-id",
	}, instance.GetMetadata().GetLabels())
}

// leaves returns the path to each field that has none of its own.
func leaves(message protoreflect.MessageDescriptor) (paths [][]protoreflect.FieldDescriptor) {
	for i := range message.Fields().Len() {
		field := message.Fields().Get(i)
		if field.Message() == nil || field.IsMap() || field.Message().Fields().Len() == 0 {
			paths = append(paths, []protoreflect.FieldDescriptor{field})
			continue
		}
		for _, rest := range leaves(field.Message()) {
			paths = append(paths, append([]protoreflect.FieldDescriptor{field}, rest...))
		}
	}
	return paths
}

// flip clears a leaf that is set, and sets one that isn't.
func flip(t *testing.T, message protoreflect.Message, path []protoreflect.FieldDescriptor) {
	switch field := path[0]; {
	case len(path) > 1 && field.IsList():
		require.True(t, message.Has(field), "give fullRequest a %s", field.FullName())
		flip(t, message.Get(field).List().Get(0).Message(), path[1:])
	case len(path) > 1:
		flip(t, message.Mutable(field).Message(), path[1:])
	case message.Has(field):
		message.Clear(field)
	default:
		require.Equal(t, protoreflect.BoolKind, field.Kind(), "give fullRequest a %s", field.FullName())
		message.Set(field, protoreflect.ValueOfBool(true))
	}
}

func TestEveryFieldOfATemplateReachesTheServer(t *testing.T) {
	taint := func(r *provider.Request) { r.Taints = []*v1.NodeTaint{{Key: "a", Effect: v1.NodeTaint_NO_SCHEDULE}} }
	image := func(r *provider.Request) { r.Image.Id = "family/" + nebiustest.Family }
	// The provisioner hands these over in other parts of the request.
	elsewhere := map[protoreflect.Name]func(*provider.Request){
		"metadata":             func(r *provider.Request) { r.Labels = map[string]string{"a": "b"} },
		"cloud_init_user_data": func(r *provider.Request) { r.UserData = "#cloud-config" },
		"taints":               taint, "startup_taints": taint, "os": image, "gpu_settings": image,
		"kubelet": func(r *provider.Request) {
			r.Template.Kubelet = parse(t, &structpb.Struct{}, `fields {key: "podPidsLimit" value {number_value: 9}}`)
		},
	}
	// A request has its sizes in bytes, ready_resources is for the observer, and the provisioner sets system_labels on the Node.
	// An alternative reaches a provider as the template's own platform, preset and preemptible.
	notSent := []protoreflect.Name{"size_kibibytes", "size_mebibytes", "size_gibibytes", "ready_resources", "system_labels", "alternatives"}
	alwaysHonoured := []string{"metadata", "taints", "resources", "os", "max_pods", "startup_taints", "ready_resources", "kubelet", "system_labels", "alternatives"}

	w := newWorld(t)
	unchanged := w.received(fullRequest(t))
	require.NotNil(t, unchanged)
	var fields []string
	for _, path := range leaves((&v1.NodeTemplate{}).ProtoReflect().Descriptor()) {
		top, leaf, request := path[0].Name(), path[len(path)-1], fullRequest(t)
		fields = append(fields, string(top))
		switch {
		case slices.Contains(notSent, leaf.Name()), slices.Contains(notSent, top):
			continue
		case elsewhere[top] != nil:
			elsewhere[top](&request)
		default:
			flip(t, request.Template.ProtoReflect(), path)
		}
		assert.False(t, proto.Equal(unchanged, w.received(request)), "%s makes no difference", leaf.FullName())
	}
	assert.ElementsMatch(t, slices.Compact(fields), append(alwaysHonoured, nebius.Traits.Honours...))
}

func TestEnumsKeepTheirNames(t *testing.T) {
	w := newWorld(t)
	each := func(names map[int32]string, from int32, check func(provider.Request, int32) string) {
		for number, name := range names {
			if number >= from {
				assert.Equal(t, name, check(fullRequest(t), number))
			}
		}
	}
	each(v1.DiskSpec_DiskType_name, 1, func(r provider.Request, number int32) string {
		r.Template.BootDisk.Type = v1.DiskSpec_DiskType(number)
		return w.received(r).GetBootDisk().GetManagedDisk().GetSpec().GetType().String()
	})
	each(v1.AttachedFilesystemSpec_AttachMode_name, 1, func(r provider.Request, number int32) string {
		r.Template.Filesystems[0].AttachMode = v1.AttachedFilesystemSpec_AttachMode(number)
		return w.received(r).GetFilesystems()[0].GetAttachMode().String()
	})
	each(v1.ReservationPolicy_Policy_name, 0, func(r provider.Request, number int32) string {
		r.Template.ReservationPolicy = &v1.ReservationPolicy{Policy: v1.ReservationPolicy_Policy(number)}
		return w.received(r).GetReservationPolicy().GetPolicy().String()
	})
}

func TestTheBootDiskHasDefaultsAndTheCatalogsImageOrFamily(t *testing.T) {
	w := newWorld(t)
	for id, source := range map[string]string{
		"computeimage-test":             `source_image_id: "computeimage-test"`,
		"family/kube-node":              `source_image_family {image_family: "kube-node"}`,
		"family/project-test/kube-node": `source_image_family {image_family: "kube-node" parent_id: "project-test"}`,
	} {
		request := requestFor("node-a")
		request.Image.Id = id
		want := parse(t, &computev1.DiskSpec{}, "size_bytes: 68719476736 type: NETWORK_SSD "+source)
		assert.Empty(t, cmp.Diff(want, w.received(request).GetBootDisk().GetManagedDisk().GetSpec(), protocmp.Transform()))
	}
}

func TestARequestThatCannotSucceedIsInvalidAndSaysWhy(t *testing.T) {
	w := newWorld(t)
	for cause, spoil := range map[string]func(*provider.Request){
		"needs a subnet":               func(r *provider.Request) { r.Template.NetworkInterfaces = nil },
		"vpcsubnet-b":                  func(r *provider.Request) { r.Template.NetworkInterfaces[0].SubnetId = "vpcsubnet-b" },
		"has no id":                    func(r *provider.Request) { r.Image.Id = "" },
		"computeimage-b":               func(r *provider.Request) { r.Image.Id = "computeimage-b" },
		"block_size_bytes must be":     func(r *provider.Request) { r.Template.BootDisk.BlockSizeBytes = 512 },
		"shorten cloud_init_user_data": func(r *provider.Request) { r.UserData = strings.Repeat("x", 32000) },
		"needs local disks": func(r *provider.Request) {
			r.Template.LocalDisks = parse(t, &v1.LocalDisksSpec{}, "config {kubelet_ephemeral: true}")
		},
	} {
		request := fullRequest(t)
		spoil(&request)
		_, err := w.Create(t.Context(), request)
		requireClass(t, provider.ErrInvalid, err)
		assert.ErrorContains(t, err, cause)
		assert.Empty(t, w.cloud.Names())
	}
}
