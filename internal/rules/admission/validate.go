package admission

import (
	"regexp"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/drover-project/drover/internal/group"
	v1 "github.com/drover-project/drover/pkg/api/v1"
	"github.com/drover-project/drover/pkg/provider"
)

// The limits of one group.
const (
	MaxNodes = 5000

	maxListLength  = 100
	maxLabelText   = 256
	maxDescription = 4096
	maxDuration    = 365 * 24 * time.Hour
	// A commit holds the spec and its template twice more, and must fit NATS' payload limit.
	maxSpecBytes = 192 << 10
)

var groupName = regexp.MustCompile(`^[A-Za-z0-9]([A-Za-z0-9._-]{0,61}[A-Za-z0-9])?$`)

// Validate checks a group by itself and against the fields that its provider supports. It needs no catalog or cluster. The
// user data has its own check, ValidateUserData, because the spec holds only its id.
func Validate(name string, labels map[string]string, spec *v1.NodeGroupSpec, traits provider.Traits) Problems {
	var p Problems
	if !groupName.MatchString(name) {
		p.Add("metadata.name", "%.80q is no name; use 1 to 63 letters, digits, '-', '_' or '.', with a letter or digit at each end", name)
	}
	p.groupLabels(labels)
	if !p.specFits(proto.Size(spec)) {
		return p
	}
	p.unknownFields("spec", spec.ProtoReflect())
	if _, _, ok := group.ParseVersion(spec.GetVersion()); !ok && spec.GetVersion() != "" {
		p.Add("spec.version", `%.40q is not MAJOR.MINOR; write it as "1.31", or as "1.31-nebius-node.14" to pin an image`, spec.GetVersion())
	}
	p.size(spec)
	p.strategy(spec)
	p.template(spec.GetTemplate())
	p.kubelet(spec.GetTemplate().GetKubelet())
	p.systemLabels(spec)
	p.adopt(spec.GetAdopt())
	p.providerSupport(spec, traits)
	p.restarts(spec, traits)
	p.repair(spec.GetAutoRepair())
	p.maintenance(spec)
	p.tenancy(spec)
	p.hooks(spec.GetHooks())
	p.maxLength("spec.description", spec.GetDescription(), maxDescription)
	p.zones(spec)
	p.alternatives(spec.GetTemplate())
	return p
}

// ValidateSize refuses a spec that is too large even without the text of its user data. It copies nothing, so it can
// come before all work on a spec.
func ValidateSize(written *v1.NodeGroupSpec) (p Problems) {
	p.specFits(proto.Size(written) - len(written.GetTemplate().GetCloudInitUserData()))
	return p
}

func (p *Problems) specFits(size int) bool {
	if size > maxSpecBytes {
		p.Add("spec", "it takes %d KiB, and the limit is %d; shorten it", size>>10, maxSpecBytes>>10)
	}
	return size <= maxSpecBytes
}

func (p *Problems) groupLabels(labels map[string]string) {
	for field, key := range p.labelKeys("metadata.labels", labels) {
		if key == "" || len(key) > maxLabelText {
			p.Add("metadata.labels", "a key has %d bytes; use 1 to %d", len(key), maxLabelText)
			continue
		}
		p.maxLength(field, labels[key], maxLabelText)
	}
}

func (p *Problems) strategy(spec *v1.NodeGroupSpec) {
	const path = "spec.strategy."
	written := spec.GetStrategy()
	p.percentOrCount(path+"max_surge", written.GetMaxSurge())
	p.percentOrCount(path+"max_unavailable", written.GetMaxUnavailable())
	p.duration(path+"drain_timeout", written.GetDrainTimeout())
	p.duration(path+"startup_timeout", written.GetStartupTimeout())
	p.duration(path+"min_ready", written.GetMinReady())

	p.duration(path+"workload_timeout", written.GetWorkloadTimeout())
	effective := group.StrategyOf(spec)
	isZero := func(limit *v1.PercentOrCount) bool { return limit.GetCount() == 0 && limit.GetPercent() == 0 }
	if isZero(effective.MaxSurge) && isZero(effective.MaxUnavailable) {
		p.Add("spec.strategy", "max_surge and max_unavailable are both zero, so no node could ever be replaced; raise one of them")
	}
	if spec.GetTemplate().GetNvlink() != nil && !isZero(effective.MaxSurge) {
		p.Add(path+"max_surge", "an NVLink group can't surge; set it to 0, and use max_unavailable")
	}
	if effective.WorkloadTimeout == 0 {
		p.Add(path+"workload_timeout", "every rollout would halt at once; give the time that pods need to start, such as 10m, or set workload_check to OFF")
	}
	if effective.StartupTimeout == 0 {
		p.Add(path+"startup_timeout", "every node would fail at once; give the time that a machine needs to boot, such as 15m")
	}
}

func (p *Problems) percentOrCount(field string, percentOrCount *v1.PercentOrCount) {
	if percent := percentOrCount.GetPercent(); percent < 0 || percent > 100 {
		p.Add(field, "%d%% is out of range; use 0%% to 100%%", percent)
	}
	p.inRange(field, percentOrCount.GetCount(), 0, MaxNodes)
}

func (p *Problems) duration(field string, d *durationpb.Duration) {
	switch {
	case d == nil:
	case d.AsDuration() < 0:
		p.Add(field, "%s is negative; use 0 or more", d.AsDuration())
	case !d.IsValid() || d.AsDuration() > maxDuration:
		p.Add(field, "it is out of range; use at most 365d")
	}
}

var alwaysHonoured = []string{"metadata", "taints", "resources", "os", "max_pods", "startup_taints", "ready_resources", "kubelet", "alternatives"}

func (p *Problems) providerSupport(spec *v1.NodeGroupSpec, traits provider.Traits) {
	check := func(path, name string) {
		if !slices.Contains(alwaysHonoured, name) && !slices.Contains(traits.Honours, name) {
			p.Add(path+name, "the cluster's provider, %s, does not honour %s; remove it", traits.Name, name)
		}
	}
	if spec.GetZone() != "" {
		check("spec.", "zone")
	}
	if len(spec.GetZones()) > 0 && !slices.Contains(traits.Honours, "zone") {
		check("spec.", "zones")
	}
	for field, alternative := range items(p, alternativesPath, spec.GetTemplate().GetAlternatives()) {
		if alternative.GetPreemptible() {
			check(field+".", "preemptible")
		}
	}
	var checkFields func(parent string, message protoreflect.Message)
	checkFields = func(parent string, message protoreflect.Message) {
		for i := range message.Descriptor().Fields().Len() {
			field := message.Descriptor().Fields().Get(i)
			name := parent + string(field.Name())
			switch {
			case !message.Has(field):
			case slices.ContainsFunc(traits.Honours, func(part string) bool { return strings.HasPrefix(part, name+".") }):
				checkFields(name+".", message.Get(field).Message())
			default:
				check("spec.template.", name)
			}
		}
	}
	checkFields("", machineFields(spec.GetTemplate()).ProtoReflect())
	if traits.Refuse != nil {
		traits.Refuse(spec, func(field, message string) { p.Add(field, "%s", message) })
	}
}
