package simulation

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/drover-project/drover/pkg/provider"
)

// newStory gives every third seed groups with several zones and types of machine.
func newStory(w *world, seed int, stream uint64) *story {
	return &story{world: w, Rand: rand.New(rand.NewPCG(uint64(seed), stream)), mixed: seed%3 == 2}
}

// mix is the parts of a spec that only a mixed story draws.
type mix struct {
	zones, types, age    string
	threshold            int
	limited, onASchedule bool
}

func (m mix) autoscaling(most int) string {
	var fields []string
	if m.threshold > 0 {
		fields = append(fields, fmt.Sprint("scale_in_threshold_percent: ", m.threshold))
	}
	if m.limited {
		fields = append(fields, fmt.Sprintf("limits: {vcpus: %d}", 8+3*most))
	}
	if m.onASchedule && most > 0 {
		fields = append(fields, fmt.Sprintf(`schedules: [{start_time: "00:20", duration: 25m, min_node_count: %d}]`, (most+1)/2))
	}
	return strings.Join(fields, ", ")
}

func (s *story) mixedEdits(g *drawnGroup) []func() {
	if !s.mixed {
		return nil
	}
	return []func(){
		func() {
			g.mix.zones = oneOf(s, "", "zones: [north, south]", "zones: [north, south, west]", "zones: [north, south, west]", "zones: [west, "+g.zone+"]")
		},
		func() {
			g.mix.types = oneOf(s, "", "alternatives: [{preset: 2vcpu-8gb}, {preset: 8vcpu-32gb}], ", "alternatives: [{preset: 2vcpu-8gb}], ",
				"preemptible: {}, alternatives: [{preemptible: false}], ", "alternatives: [{preset: 2vcpu-8gb, preemptible: true}, {preset: 8vcpu-32gb}], ")
		},
		func() {
			g.autoscaled = s.IntN(3) > 0
			g.mix.threshold, g.mix.limited, g.mix.onASchedule = oneOf(s, 50, 100, 100), s.IntN(4) == 0, s.IntN(4) == 0
			g.mix.age = oneOf(s, "", "", "", "max_node_age: 40m, ")
		},
	}
}

func (s *story) shiftSupplyOrDemand() {
	zone := oneOf(s, "north", "south", "west")
	shift := oneOf(s, "load", "load", "large pods", "spread pods", "zonal pod", "zone", "size", "preemptible", "restock", "restock", "quiet", "quiet")
	s.note("shift:", shift, zone)
	switch shift {
	case "load":
		s.sizeShop()
	case "large pods":
		s.deploy("large", s.IntN(3), asking("cpu: 2500m"))
	case "spread pods":
		s.deploy("spread", s.IntN(5), asking("cpu: 500m"), spreadOverZones("spread", "ScheduleAnyway"))
	case "zonal pod":
		s.deploy("zonal-"+zone, s.IntN(2), asking("cpu: 500m"), evictAtOnce, fmt.Sprintf("nodeSelector: {%s: %s}", corev1.LabelTopologyZone, zone))
	case "zone":
		s.runOutOf(oneOf(s, provider.ErrNoCapacity, provider.ErrNoCapacity, provider.ErrInvalid), zoneIs(zone))
	case "size":
		s.runOutOf(provider.ErrNoCapacity, presetIs(oneOf(s, 2, 4, 8)))
	case "preemptible":
		s.runOutOf(provider.ErrNoCapacity, isPreemptible)
	case "restock":
		s.restock()
	case "quiet":
		s.mendInfrastructure()
		s.pass(oneOf(s, 5*time.Minute, 15*time.Minute))
	}
}

// endAging lets a story come to rest.
func (s *story) endAging() {
	for _, g := range s.groups {
		if g.mix.age != "" && !g.state().Deleting() {
			g.mix.age = ""
			g.declare()
		}
	}
}
