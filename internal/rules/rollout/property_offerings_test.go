package rollout_test

import (
	"maps"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/drover-project/drover/internal/group"
	"github.com/drover-project/drover/internal/testing/grouptest"
	"github.com/drover-project/drover/internal/testing/seeded"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

func (w world) moveToZones(family int64, zones []string, alternatives ...*v1.MachineType) {
	revision := grouptest.Revision(w.NextRevisionNumber())
	revision.Family, revision.Zones, revision.Alternatives = family, zones, alternatives
	w.Record("", &v1.NodeGroupUpdated{Spec: w.Spec, Revision: revision})
}

// changeOfferings may outdate all nodes, or only those of the offerings that are gone.
func (w world) changeOfferings(t *rapid.T) {
	family := rapid.SampledFrom([]int64{0, group.FamilyOf(w.Current().Revision)}).Draw(t, "family")
	zones := rapid.SampledFrom([][]string{{"a", "b"}, {"b", "c"}, {"a", "b", "c"}}).Draw(t, "zones")
	alternatives := []*v1.MachineType{{Preset: &v1.Preset{Name: "large", Vcpus: 8}}}
	w.moveToZones(family, zones, alternatives[:rapid.IntRange(0, 1).Draw(t, "alternatives")]...)
}

func TestZonesStayBalancedThroughGrowingShrinkingRepairsAndRollouts(t *testing.T) {
	zones := []string{"a", "b", "c"}
	seeded.Check(t, 500, func(t *rapid.T) {
		w := world{grouptest.New(t, grouptest.Spec(sizes.Draw(t, "size"), strategies.Draw(t, "strategy"))), t}
		defer w.logHistory(t)
		w.moveToZones(0, zones)
		for range 6 {
			switch rapid.IntRange(0, 3).Draw(t, "change") {
			case 0:
				w.Scale(sizes.Draw(t, "size"))
			case 1:
				w.moveToZones(0, zones)
			case 2:
				w.onSomeNode(t, func(n *group.Node) bool { w.Record(n.Name, &v1.MachineLost{}); return true })
			default:
				w.onSomeNode(t, func(n *group.Node) bool { w.Record(n.Name, &v1.ReplacementRequested{}); return true })
			}
			w.requireProgress()
			counts := map[string]int{"a": 0, "b": 0, "c": 0}
			maps.Copy(counts, w.ZoneCounts())
			sorted := slices.Sorted(maps.Values(counts))
			require.LessOrEqual(t, sorted[2]-sorted[0], 1, counts)
		}
	})
}
