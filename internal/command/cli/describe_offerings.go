package cli

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/drover-project/drover/internal/group"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

func describeType(t *v1.MachineType) string {
	text := t.GetPlatform() + " " + t.GetPreset().GetName()
	if t.GetPreemptible() {
		text += ", preemptible"
	}
	return text
}

func describeAlternatives(revision *v1.Revision) string {
	var all []string
	for _, t := range revision.GetAlternatives() {
		all = append(all, describeType(t))
	}
	return strings.Join(all, "; ")
}

// describeZones counts the machines in each of several zones, and in those that the revision no longer has.
func describeZones(revision *v1.Revision, machines []*v1.MachineCount) string {
	if len(revision.GetZones()) == 0 {
		return ""
	}
	counts := map[string]int64{}
	for _, zone := range revision.GetZones() {
		counts[zone] = 0
	}
	for _, m := range machines {
		if zone := m.GetOffering().GetZone(); zone != "" {
			counts[zone] += m.GetCount()
		}
	}
	var all []string
	for _, zone := range slices.Sorted(maps.Keys(counts)) {
		note := group.Plural(counts[zone], "node")
		if !slices.Contains(revision.GetZones(), zone) {
			note += ", not in the spec"
		}
		all = append(all, fmt.Sprintf("%s (%s)", zone, note))
	}
	return strings.Join(all, ", ")
}
