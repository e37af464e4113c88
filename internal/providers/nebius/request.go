package nebius

import (
	"cmp"
	"fmt"
	"strings"

	commonv1 "github.com/nebius/gosdk/proto/nebius/common/v1"
	computev1 "github.com/nebius/gosdk/proto/nebius/compute/v1"

	v1 "github.com/drover-project/drover/pkg/api/v1"
	"github.com/drover-project/drover/pkg/provider"
)

// Compute requires a disk's size and type, and a template need not give them.
const (
	defaultDiskBytes = 64 << 30
	defaultDiskType  = v1.DiskSpec_NETWORK_SSD
)

// instanceFor translates a request. Its errors wrap ErrInvalid.
func (p *Provider) instanceFor(request provider.Request) (*computev1.CreateInstanceRequest, error) {
	t := request.Template
	if request.Image.GetId() == "" {
		return nil, fmt.Errorf("%w: the catalog's image has no id; give it one, and upgrade the group", provider.ErrInvalid)
	}
	if len(t.GetNetworkInterfaces()) == 0 || t.GetNetworkInterfaces()[0].GetSubnetId() == "" {
		return nil, fmt.Errorf("%w: an instance needs a subnet; set subnet_id in the template's network_interfaces", provider.ErrInvalid)
	}
	userData, err := cloudInit(request)
	if err != nil {
		return nil, err
	}
	spec := &computev1.InstanceSpec{
		Hostname:           request.Name,
		Resources:          resourcesOf(t.GetResources().GetPlatform(), t.GetResources().GetPreset()),
		BootDisk:           bootDisk(request),
		CloudInitUserData:  userData,
		ServiceAccountId:   t.GetServiceAccountId(),
		NvlInstanceGroupId: t.GetNvlink().GetNvlInstanceGroupId(),
	}
	for i, template := range t.GetNetworkInterfaces() {
		spec.NetworkInterfaces = append(spec.NetworkInterfaces, networkInterface(i, template))
	}
	for _, filesystem := range t.GetFilesystems() {
		spec.Filesystems = append(spec.Filesystems, &computev1.AttachedFilesystemSpec{
			AttachMode: byName[computev1.AttachedFilesystemSpec_AttachMode](computev1.AttachedFilesystemSpec_AttachMode_value, filesystem.GetAttachMode()),
			MountTag:   filesystem.GetMountTag(),
			Type:       &computev1.AttachedFilesystemSpec_ExistingFilesystem{ExistingFilesystem: &computev1.ExistingFilesystem{Id: filesystem.GetExistingFilesystem().GetId()}},
		})
	}
	if id := t.GetGpuCluster().GetId(); id != "" {
		spec.GpuCluster = &computev1.InstanceGpuClusterSpec{Id: id}
	}
	if t.GetPreemptible() != nil {
		// Drover replaces a preempted machine, so Compute must not bring it back.
		spec.Preemptible = &computev1.PreemptibleSpec{OnPreemption: computev1.PreemptibleSpec_STOP}
		spec.RecoveryPolicy = computev1.InstanceRecoveryPolicy_FAIL
	}
	if policy := t.GetReservationPolicy(); policy != nil {
		spec.ReservationPolicy = &computev1.ReservationPolicy{
			Policy:         byName[computev1.ReservationPolicy_Policy](computev1.ReservationPolicy_Policy_value, policy.GetPolicy()),
			ReservationIds: policy.GetReservationIds(),
		}
	}
	if t.GetLocalDisks().GetPassthroughGroup().GetRequested() {
		spec.LocalDisks = &computev1.LocalDisksSpec{
			Request: &computev1.LocalDisksSpec_PassthroughGroup{PassthroughGroup: &computev1.PassthroughGroupRequest{Requested: true}},
		}
	}
	metadata := &commonv1.ResourceMetadata{ParentId: p.project, Name: request.Name, Labels: tagKeys.Labels(request.Tags)}
	metadata.Labels[labelProviderID] = byInstanceID
	return &computev1.CreateInstanceRequest{Metadata: metadata, Spec: spec}, nil
}

func resourcesOf(platform, preset string) *computev1.ResourcesSpec {
	return &computev1.ResourcesSpec{Platform: platform, Size: &computev1.ResourcesSpec_Preset{Preset: preset}}
}

// byName maps an enum to Compute's, whose numbers may differ.
func byName[To ~int32](numbers map[string]int32, from fmt.Stringer) To {
	return To(numbers[from.String()])
}

func cloudInit(request provider.Request) (string, error) {
	request.ProviderIDCommand = printProviderID
	document, err := request.CloudInit("", nil)
	if err == nil {
		document, err = withLocalDisks(document, request.Template.GetLocalDisks())
	}
	if excess := len(document) - Traits.MaxCloudInitBytes; err == nil && excess > 0 {
		err = fmt.Errorf("%w: with the join, the cloud-init document is %d bytes too long for Compute; shorten cloud_init_user_data", provider.ErrInvalid, excess)
	}
	return document, err
}

func bootDisk(request provider.Request) *computev1.AttachedDiskSpec {
	template := request.Template.GetBootDisk()
	disk := &computev1.DiskSpec{
		Size:           &computev1.DiskSpec_SizeBytes{SizeBytes: cmp.Or(template.GetSizeBytes(), defaultDiskBytes)},
		BlockSizeBytes: template.GetBlockSizeBytes(),
		Type:           byName[computev1.DiskSpec_DiskType](computev1.DiskSpec_DiskType_value, cmp.Or(template.GetType(), defaultDiskType)),
		Source:         &computev1.DiskSpec_SourceImageId{SourceImageId: request.Image.GetId()},
	}
	if family := familyOf(request.Image.GetId()); family != nil {
		disk.Source = &computev1.DiskSpec_SourceImageFamily{SourceImageFamily: family}
	}
	return &computev1.AttachedDiskSpec{
		AttachMode: computev1.AttachedDiskSpec_READ_WRITE,
		Type:       &computev1.AttachedDiskSpec_ManagedDisk{ManagedDisk: &computev1.ManagedDisk{Name: request.Name + "-boot", Spec: disk}},
	}
}

// familyOf reads an id of the form family/NAME or family/PROJECT/NAME. It returns nil for the id of one image.
func familyOf(id string) *computev1.SourceImageFamily {
	name, isFamily := strings.CutPrefix(id, "family/")
	if !isFamily {
		return nil
	}
	if project, name, inProject := strings.Cut(name, "/"); inProject {
		return &computev1.SourceImageFamily{ParentId: project, ImageFamily: name}
	}
	return &computev1.SourceImageFamily{ImageFamily: name}
}

func networkInterface(index int, template *v1.NetworkInterfaceTemplate) *computev1.NetworkInterfaceSpec {
	spec := &computev1.NetworkInterfaceSpec{Name: fmt.Sprint("eth", index), SubnetId: template.GetSubnetId(), IpAddress: &computev1.IPAddress{}}
	if template.GetPublicIpAddress() != nil {
		spec.PublicIpAddress = &computev1.PublicIPAddress{}
	}
	for _, group := range template.GetSecurityGroups() {
		spec.SecurityGroups = append(spec.SecurityGroups, &computev1.SecurityGroup{Id: group.GetId()})
	}
	return spec
}
