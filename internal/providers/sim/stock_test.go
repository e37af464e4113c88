package sim_test

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/drover-project/drover/internal/group"
	"github.com/drover-project/drover/internal/providers/sim"
	v1 "github.com/drover-project/drover/pkg/api/v1"
	"github.com/drover-project/drover/pkg/provider"
)

func requestFor(name string, o group.Offering) provider.Request {
	r := request(name)
	r.Zone, r.Template.Resources = o.Zone, &v1.ResourcesSpec{Platform: o.Platform, Size: &v1.ResourcesSpec_Preset{Preset: o.Preset}}
	if o.Preemptible {
		r.Template.Preemptible = &v1.PreemptibleSpec{}
	}
	return r
}

func TestALackOfStockRefusesNewAndPreemptedMachinesAlsoUnderTheNextProvider(t *testing.T) {
	inVirtualTime(t, func(w *world) {
		spot := group.Offering{Zone: "north", Platform: "cpu", Preset: "small", Preemptible: true}
		p := w.open()
		create := func(name string) error {
			_, err := p.Create(w.Context(), requestFor(name, spot))
			return err
		}
		require.NoError(w, create("a"))
		require.NoError(w, p.SetStock(sim.StockRule{Zone: "north", Platform: "cpu", Preset: "small", Preemptible: new(true)}))
		p.Close()
		p = w.open()

		require.ErrorIs(w, create("b"), provider.ErrNoCapacity)
		require.ErrorContains(w, create("b"), "preemptible cpu/small in zone north is out of stock")
		_, err := p.Get(w.Context(), "b")
		require.ErrorIs(w, err, provider.ErrNotFound)
		require.NoError(w, create("a"), "a repeat")
		require.NoError(w, p.Restart(w.Context(), "a"), "a machine that runs keeps its place")

		require.NoError(w, p.Preempt("a"))
		require.ErrorIs(w, p.Restart(w.Context(), "a"), provider.ErrNoCapacity)
		machine, err := p.Get(w.Context(), "a")
		require.NoError(w, err)
		assert.True(w, machine.Preempted)

		require.NoError(w, p.SetStock(sim.StockRule{InStock: true}))
		require.NoError(w, p.Restart(w.Context(), "a"))
		require.NoError(w, create("b"))
	})
}

func TestTheLatestWordOnAnOfferingsStockCounts(t *testing.T) {
	inVirtualTime(t, func(w *world) {
		w.InMemory = true
		p, random, out := w.open(), rand.New(rand.NewPCG(1, 2)), map[group.Offering]bool{}
		names, outcomes := []string{"a", "b", ""}, map[bool]int{}
		for round := range 200 {
			rule := sim.StockRule{
				Zone: names[random.IntN(3)], Platform: names[random.IntN(3)], Preset: names[random.IntN(3)],
				Preemptible: []*bool{new(true), new(false), nil}[random.IntN(3)], InStock: random.IntN(2) == 0,
			}
			require.NoError(w, p.SetStock(rule))
			// The offerings without a zone are those for which the provider chooses.
			for i := range 24 {
				o := group.Offering{Zone: names[i/8], Platform: names[i/4%2], Preset: names[i/2%2], Preemptible: i%2 == 0}
				if (rule.Zone == "" || rule.Zone == o.Zone) && (rule.Platform == "" || rule.Platform == o.Platform) &&
					(rule.Preset == "" || rule.Preset == o.Preset) && (rule.Preemptible == nil || *rule.Preemptible == o.Preemptible) {
					out[o] = !rule.InStock
				}
				name := fmt.Sprint("m-", round, "-", i)
				_, err := p.Create(w.Context(), requestFor(name, o))
				require.Equal(w, out[o], err != nil, "%s in round %d: %v", o, round, err)
				require.NoError(w, p.Delete(w.Context(), name))
				outcomes[out[o]]++
			}
		}
		assert.Len(w, outcomes, 2)
	})
}

func TestOnlyTheStockRulesThatStillCountAreKept(t *testing.T) {
	p := newWorld(t).open()
	rulesAfter := func(rule sim.StockRule) []sim.StockRule {
		require.NoError(t, p.SetStock(rule))
		rules, err := p.Stock()
		require.NoError(t, err)
		return rules
	}
	spot, north := sim.StockRule{Preemptible: new(true)}, sim.StockRule{Zone: "north", InStock: true}
	assert.Empty(t, rulesAfter(north))
	assert.Equal(t, []sim.StockRule{spot}, rulesAfter(spot))
	assert.Equal(t, []sim.StockRule{spot}, rulesAfter(spot))
	assert.Equal(t, []sim.StockRule{spot, north}, rulesAfter(north))
	assert.Empty(t, rulesAfter(sim.StockRule{Preemptible: new(true), InStock: true}))
}
