package nebiustest

import (
	"fmt"
	"regexp"
	"slices"
	"unicode/utf8"

	computev1 "github.com/nebius/gosdk/proto/nebius/compute/v1"
)

var (
	hostname      = regexp.MustCompile(`^([a-z0-9][a-z0-9-]{0,61}[a-z0-9])?$`)
	interfaceName = regexp.MustCompile(`^[0-9a-z][0-9a-z-]{0,59}$`)
)

func checkParent(id string) error {
	switch id {
	case Project:
		return nil
	case "":
		return BadRequest("parent_id", "is required").ofCall()
	default:
		return NotFound(id).ofCall()
	}
}

func checkImage(id string) error {
	if id != Image && id != OtherImage {
		return NotFound(id).ofCall()
	}
	return nil
}

func checkFamily(parent, name string) error {
	if name != Family || parent != "" && parent != Project {
		return NotFound(name).ofCall()
	}
	return nil
}

// verdict keeps the first thing that is wrong.
type verdict struct{ err error }

func (v *verdict) add(err error) {
	if v.err == nil {
		v.err = err
	}
}

func (v *verdict) require(holds bool, field, message string) {
	if !holds {
		v.add(BadRequest(field, message).ofCall())
	}
}

func checkCreate(request *computev1.CreateInstanceRequest) error {
	var v verdict
	spec := request.GetSpec()
	v.add(checkParent(request.GetMetadata().GetParentId()))
	v.require(len(request.GetMetadata().GetName()) <= 1024, "metadata.name", "is too long")
	v.require(hostname.MatchString(spec.GetHostname()), "spec.hostname", "is no host name")
	platform, image := spec.GetResources().GetPlatform(), spec.GetBootDisk().GetManagedDisk().GetSpec().GetSourceImageId()
	v.require(platform == Platform || platform == OtherPlatform, "spec.resources.platform", "is unknown")
	v.require((platform == OtherPlatform) == (image == OtherImage), "spec.boot_disk", "has an image for another platform")
	v.require(slices.Contains(Presets, spec.GetResources().GetPreset()), "spec.resources.preset", "is unknown")
	v.require(utf8.RuneCountInString(spec.GetCloudInitUserData()) <= 32768, "spec.cloud_init_user_data", "is too long")
	v.bootDisk(spec.GetBootDisk())

	v.require(len(spec.GetNetworkInterfaces()) >= 1 && len(spec.GetNetworkInterfaces()) <= 8, "spec.network_interfaces", "must be 1 to 8")
	for i, network := range spec.GetNetworkInterfaces() {
		field := fmt.Sprintf("spec.network_interfaces[%d].", i)
		v.require(network.GetSubnetId() != "", field+"subnet_id", "is required")
		v.require(interfaceName.MatchString(network.GetName()), field+"name", "is not valid")
		v.require(network.GetIpAddress() != nil, field+"ip_address", "is required")
		if network.GetSubnetId() != Subnet {
			v.add(NotFound(network.GetSubnetId()).ofCall())
		}
	}
	for i, filesystem := range spec.GetFilesystems() {
		field, tag := fmt.Sprintf("spec.filesystems[%d].", i), utf8.RuneCountInString(filesystem.GetMountTag())
		v.require(filesystem.GetAttachMode() != 0, field+"attach_mode", "is required")
		v.require(tag >= 1 && tag <= 37, field+"mount_tag", "must have 1 to 37 characters")
		v.require(filesystem.GetExistingFilesystem().GetId() != "", field+"existing_filesystem.id", "is required")
	}
	v.require(spec.GetPreemptible() == nil || spec.GetPreemptible().GetOnPreemption() == computev1.PreemptibleSpec_STOP, "spec.preemptible.on_preemption", "must be STOP")
	v.require(spec.GetLocalDisks() == nil || spec.GetLocalDisks().GetRequest() != nil, "spec.local_disks", "needs a request")
	reservations := spec.GetReservationPolicy()
	v.require(reservations.GetPolicy() != computev1.ReservationPolicy_FORBID || len(reservations.GetReservationIds()) == 0,
		"spec.reservation_policy.reservation_ids", "can't go with FORBID")
	return v.err
}

func (v *verdict) bootDisk(attached *computev1.AttachedDiskSpec) {
	const field = "spec.boot_disk.managed_disk."
	disk := attached.GetManagedDisk().GetSpec()
	v.require(attached.GetAttachMode() != 0, "spec.boot_disk.attach_mode", "is required")
	v.require(attached.GetManagedDisk().GetName() != "", field+"name", "is required")
	v.require(disk.GetSizeBytes() > 0, field+"spec.size", "is required")
	v.require(disk.GetType() != 0, field+"spec.type", "is required")
	block := disk.GetBlockSizeBytes()
	v.require(block == 0 || block >= 4096 && block <= 131072 && block&(block-1) == 0, field+"spec.block_size_bytes", "must be a power of two from 4096 to 131072")
	v.require(disk.GetSource() != nil, field+"spec.source", "is required of a boot disk")
	if family := disk.GetSourceImageFamily(); family != nil {
		v.add(checkFamily(family.GetParentId(), family.GetImageFamily()))
	} else {
		v.add(checkImage(disk.GetSourceImageId()))
	}
}
