package admission

import (
	"cmp"
	"regexp"
	"strings"

	"k8s.io/apimachinery/pkg/api/validate/content"

	"github.com/drover-project/drover/internal/group"
	"github.com/drover-project/drover/internal/rules/catalog"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

const (
	templatePath = "spec.template."
	// FieldUserData is the path of the one secret in a spec.
	FieldUserData = templatePath + "cloud_init_user_data"

	minDiskBytes      = 64 << 30
	maxUserDataBytes  = 32 << 10
	reservedKeyPrefix = "drover.dev/"

	labelKeyRule   = "use an optional domain and '/', then up to 63 letters, digits, '-', '_' or '.', with a letter or digit at each end"
	labelValueRule = "use up to 63 letters, digits, '-', '_' or '.', with a letter or digit at each end"
)

var (
	mountTag = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]{0,36}$`)
	// Every SSH public key in base64 starts with the length of its type's name.
	sshKeyBody = regexp.MustCompile(`AAAA[A-Za-z0-9+/]+=*`)
)

func (p *Problems) template(t *v1.NodeTemplate) {
	if t.GetResources().GetPlatform() == "" {
		p.Add(catalog.FieldPlatform, "it is required; `drover catalog` lists the platforms")
	}
	p.nodeLabels(templatePath+"metadata.labels", t.GetMetadata().GetLabels())
	p.taints(t)
	p.Disk(templatePath+"boot_disk", t.GetBootDisk())
	p.filesystems(t.GetFilesystems())
	p.network(t.GetNetworkInterfaces())
	p.inRange(templatePath+"max_pods", cmp.Or(t.GetMaxPods(), group.DefaultMaxPods), 8, 256)
	for field, name := range items(p, templatePath+"ready_resources", t.GetReadyResources()) {
		if len(content.IsLabelKey(name)) > 0 {
			p.Add(field, "%.80q is no resource name; use one such as nvidia.com/gpu", name)
		}
	}
	p.id(templatePath+"gpu_cluster.id", t.GetGpuCluster().GetId(), false)
	p.id(templatePath+"service_account_id", t.GetServiceAccountId(), false)
	p.id(templatePath+"nvlink.nvl_instance_group_id", t.GetNvlink().GetNvlInstanceGroupId(), t.GetNvlink() != nil)
	p.reservations(t.GetReservationPolicy())
	p.localDisks(t.GetLocalDisks())
}

func (p *Problems) nodeLabels(path string, labels map[string]string) {
	for field, key := range p.labelKeys(path, labels) {
		p.keyAndValue(field, field, key, labels[key])
	}
}

func (p *Problems) keyAndValue(keyField, valueField, key, value string) {
	if len(content.IsLabelKey(key)) > 0 {
		p.Add(keyField, "%.80q is not a valid key; %s", key, labelKeyRule)
	}
	if strings.HasPrefix(key, reservedKeyPrefix) {
		p.Add(keyField, "keys under %s are Drover's own; use another domain", reservedKeyPrefix)
	}
	if len(content.IsLabelValue(value)) > 0 {
		p.Add(valueField, "%.80q is not a valid value; %s", value, labelValueRule)
	}
}

func (p *Problems) taints(t *v1.NodeTemplate) {
	type identity struct {
		key    string
		effect v1.NodeTaint_Effect
	}
	seen := map[identity]string{}
	check := func(list string, taints []*v1.NodeTaint) {
		for field, taint := range items(p, templatePath+list, taints) {
			p.keyAndValue(field+".key", field+".value", taint.GetKey(), taint.GetValue())
			if taint.GetEffect() == v1.NodeTaint_EFFECT_UNSPECIFIED {
				p.Add(field+".effect", "it is required; use NO_SCHEDULE, PREFER_NO_SCHEDULE or NO_EXECUTE")
			}
			id := identity{taint.GetKey(), taint.GetEffect()}
			if first, repeated := seen[id]; repeated {
				p.Add(field, "it has the key and effect of %s; keep one of them", first)
			}
			seen[id] = field
		}
	}
	check("taints", t.GetTaints())
	check("startup_taints", t.GetStartupTaints())
}

// Disk checks a boot disk, in a template or among a cluster's defaults.
func (p *Problems) Disk(field string, disk *v1.DiskSpec) {
	if bytes, ok := diskBytes(disk); !ok {
		p.Add(field, "the size is too large; check its unit")
	} else if disk.GetSize() != nil && bytes < minDiskBytes {
		p.Add(field, "the size is below 64 GiB; use size_gibibytes: 64 or more")
	}
	if block := disk.GetBlockSizeBytes(); block < 0 || block&(block-1) != 0 {
		p.Add(field+".block_size_bytes", "%d is not a power of two; use one such as 4096", block)
	}
}

func (p *Problems) filesystems(filesystems []*v1.AttachedFilesystemSpec) {
	seen := map[string]bool{}
	for path, filesystem := range items(p, templatePath+"filesystems", filesystems) {
		field, tag := path+".", filesystem.GetMountTag()
		if filesystem.GetAttachMode() == v1.AttachedFilesystemSpec_UNSPECIFIED {
			p.Add(field+"attach_mode", "it is required; use READ_ONLY or READ_WRITE")
		}
		p.id(field+"existing_filesystem.id", filesystem.GetExistingFilesystem().GetId(), true)
		if !mountTag.MatchString(tag) {
			p.Add(field+"mount_tag", "%.40q is no mount tag; use 1 to 37 letters, digits, '-', '_' or '.'", tag)
		} else if seen[tag] {
			p.Add(field+"mount_tag", "another filesystem has the tag %q; give each its own", tag)
		}
		seen[tag] = true
	}
}

func (p *Problems) network(interfaces []*v1.NetworkInterfaceTemplate) {
	const field = templatePath + "network_interfaces"
	if !p.maxCount(field, len(interfaces), 1) || len(interfaces) == 0 {
		return
	}
	p.id(field+"[0].subnet_id", interfaces[0].GetSubnetId(), false)
	for path, securityGroup := range items(p, field+"[0].security_groups", interfaces[0].GetSecurityGroups()) {
		p.id(path+".id", securityGroup.GetId(), true)
	}
}

func (p *Problems) reservations(policy *v1.ReservationPolicy) {
	const field = templatePath + "reservation_policy.reservation_ids"
	ids := policy.GetReservationIds()
	if len(ids) > 0 && policy.GetPolicy() == v1.ReservationPolicy_FORBID {
		p.Add(field, "the policy FORBID uses no reservation; remove them, or use AUTO or STRICT")
	}
	for path, id := range items(p, field, ids) {
		p.id(path, id, true)
	}
}

func (p *Problems) localDisks(disks *v1.LocalDisksSpec) {
	const field = templatePath + "local_disks.config"
	switch config := disks.GetConfig(); {
	case config.GetType() != nil && !config.GetNone() && !config.GetKubeletEphemeral():
		p.Add(field, "false chooses nothing; write `none: true` or `kubelet_ephemeral: true`")
	case config.GetKubeletEphemeral() && !disks.GetPassthroughGroup().GetRequested():
		p.Add(field, "kubelet_ephemeral needs local disks; set local_disks.passthrough_group.requested")
	}
}
