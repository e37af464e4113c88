package aws

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/drover-project/drover/internal/config/check"
	configv1 "github.com/drover-project/drover/internal/gen/config/v1"
	"github.com/drover-project/drover/internal/group"
	v1 "github.com/drover-project/drover/pkg/api/v1"
	"github.com/drover-project/drover/pkg/provider"
)

// Traits are those of EC2.
var Traits = provider.Traits{Name: "aws", MaxCloudInitBytes: maxUserDataBytes, RestartsLate: true, Refuse: refuse, Honours: []string{
	"zone", "network_interfaces", "cloud_init_user_data", "boot_disk.size_bytes", "boot_disk.type", "service_account_id", "gpu_settings", "preemptible",
}}

// Defaults holds the settings that a configuration may leave out.
var Defaults = &configv1.Provider{Kind: &configv1.Provider_Aws{Aws: &configv1.AwsProvider{MetadataHopLimit: 1}}}

const (
	// maxTags leaves room for Drover's own among the 50 of an instance.
	maxTags     = 40
	maxHopLimit = 64
	badDiskType = "EBS has no such boot disk; use NETWORK_SSD for gp3, or NETWORK_HDD for a magnetic one"
)

var (
	regionName = regexp.MustCompile(`^[a-z]{2,4}(-[a-z]+)+-\d+$`)
	zoneName   = regexp.MustCompile(`^[a-z]{2,4}(-[a-z]+)+-\d+[a-z-][a-z0-9-]{0,32}$`)

	regionFormat  = check.NewFormat(regionName.String(), "a region, such as eu-west-1")
	zoneFormat    = check.NewFormat(zoneName.String(), "a zone's name, such as eu-west-1a")
	subnetFormat  = check.NewFormat(`^subnet-[0-9a-f]{8,17}$`, "a subnet's id, such as subnet-0123456789abcdef0")
	groupFormat   = check.NewFormat(`^sg-[0-9a-f]{8,17}$`, "a security group's id, such as sg-0123456789abcdef0")
	imageFormat   = check.NewFormat(`^ami-[0-9a-f]{8,17}$`, "an AMI's id, such as ami-0123456789abcdef0")
	profileFormat = check.NewFormat(`^(arn:[a-z-]+:iam::\d{12}:instance-profile/[!-~]{1,640}|[\w+=,.@-]{1,128})$`, "an instance profile's name or ARN, and not its role's")
)

func refuse(spec *v1.NodeGroupSpec, refuse func(field, message string)) {
	t := spec.GetTemplate()
	if _, known := volumeTypes[t.GetBootDisk().GetType()]; !known {
		refuse("spec.template.boot_disk.type", badDiskType)
	}
	if group.SubnetOf(t) != "" && len(group.SpecZones(spec)) > 1 {
		refuse("spec.template.network_interfaces[0].subnet_id", "a subnet is in one zone, and the group has several; remove it, and each zone gets that of provider.aws.subnets")
	}
}

// CheckConfig checks the cluster at this path of the configuration.
func CheckConfig(c *check.Checker, field string, cluster *configv1.Cluster) {
	settings, path := cluster.GetProvider().GetAws(), field+".provider.aws."
	c.Name(path+"region", settings.GetRegion(), regionFormat)
	checkSubnets(c, path, settings)
	for i, id := range settings.GetSecurityGroups() {
		c.Name(check.Item(path+"security_groups", i), id, groupFormat)
	}
	c.OptionalName(path+"instance_profile", settings.GetInstanceProfile(), profileFormat)
	checkTags(c, path+"tags", settings.GetTags())
	if text := settings.GetQueueUrl(); text != "" {
		if _, problem := check.ParseURL(text, "https", "http"); problem != "" {
			c.Add(path+"queue_url", "it %s; write it like https://sqs.eu-west-1.amazonaws.com/123456789012/drover", problem)
		}
	}
	if hops := settings.GetMetadataHopLimit(); c.Document.Written(path+"metadata_hop_limit") && (hops < 1 || hops > maxHopLimit) {
		c.Add(path+"metadata_hop_limit", "%d is out of range; use 1 to %d", hops, maxHopLimit)
	}

	defaults := cluster.GetDefaults()
	c.Unsupported(field+".defaults.subnet_id", defaults.GetSubnetId() != "", "aws takes each zone's subnet from provider.aws.subnets")
	c.Unsupported(field+".defaults.boot_disk.block_size_bytes", defaults.GetBootDisk().GetBlockSizeBytes() != 0, "EBS has no such setting")
	if _, known := volumeTypes[defaults.GetBootDisk().GetType()]; !known {
		c.Add(field+".defaults.boot_disk.type", badDiskType)
	}
	if cluster.GetCatalog() == nil {
		c.Add(field+".catalog", "aws needs it, because the built-in one names no image; list your images, each with its AMI as id")
	}
	for i, image := range cluster.GetCatalog().GetImages() {
		c.Name(check.Item(field+".catalog.images", i)+".id", image.GetId(), imageFormat)
	}
	for i, platform := range cluster.GetCatalog().GetPlatforms() {
		if len(platform.GetPresets()) > 1 {
			c.Add(check.Item(field+".catalog.platforms", i)+".presets", "a platform is one instance type, such as m7i.large, and so has one size; keep one preset")
		}
	}
}

func checkSubnets(c *check.Checker, path string, settings *configv1.AwsProvider) {
	if len(settings.GetSubnets()) == 0 {
		c.Add(path+"subnets", "at least one is required; give each its zone and its id")
	}
	for i, subnet := range settings.GetSubnets() {
		item := check.Item(path+"subnets", i)
		c.Name(item+".zone", subnet.GetZone(), zoneFormat)
		c.Name(item+".id", subnet.GetId(), subnetFormat)
		c.Unique(path+"zones", item+".zone", subnet.GetZone())
		c.Unique(path+"ids", item+".id", subnet.GetId())
		if region := settings.GetRegion(); regionName.MatchString(region) && zoneName.MatchString(subnet.GetZone()) && !strings.HasPrefix(subnet.GetZone(), region) {
			c.Add(item+".zone", "it is no zone of %s; correct it, or the region", region)
		}
	}
}

func checkTags(c *check.Checker, field string, tags map[string]string) {
	if len(tags) > maxTags {
		c.Add(field, "there are %d, and the limit is %d; remove some", len(tags), maxTags)
	}
	for _, key := range slices.Sorted(maps.Keys(tags)) {
		switch item := fmt.Sprintf("%s[%q]", field, key); {
		case strings.HasPrefix(strings.ToLower(key), "aws:"), strings.HasPrefix(key, tagPrefix):
			c.Add(item, "keys that start with aws: or %s are reserved; use another", tagPrefix)
		case key == "" || utf8.RuneCountInString(key) > 128 || utf8.RuneCountInString(tags[key]) > 256:
			c.Add(item, "a key has 1 to 128 characters, and a value at most 256; shorten it")
		}
	}
}
