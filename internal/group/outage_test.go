package group_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/drover-project/drover/internal/group"
	"github.com/drover-project/drover/internal/testing/grouptest"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

func TestAZonesOutageIsRememberedAfterItsNodesAreRepaired(t *testing.T) {
	inNorth := &v1.NodeRequested{Revision: 2, Offering: &v1.Offering{Zone: "north"}}
	// repaired has so many nodes in the zone, which all fall silent, and of which the first ones are retired.
	repaired := func(nodes, retired int) *grouptest.History {
		h, revision := running(t, 0), grouptest.Revision(2)
		revision.Zones = []string{"north", "south"}
		h.Record("", &v1.NodeGroupUpdated{Spec: h.Spec, Revision: revision})
		h.Scale(nodes)
		for i := range nodes {
			h.Record(fmt.Sprint(i), inNorth)
			h.Boot(h.Node(fmt.Sprint(i)))
			h.Record(fmt.Sprint(i), &v1.NodeNotReady{}, &v1.NodeUnhealthy{})
		}
		for i := range retired {
			h.Record(fmt.Sprint(i), &v1.RepairDue{}, &v1.NodeRetired{Reason: v1.NodeRetired_REPAIR})
		}
		return h
	}
	troubleAfter := func(h *grouptest.History, d time.Duration) string {
		return h.ZoneTrouble("north", &group.Deadlines{Now: h.Now.Add(d)})
	}

	assert.Empty(t, troubleAfter(repaired(1, 1), 0), "one node is no outage")

	h := repaired(2, 2)
	assert.NotEmpty(t, troubleAfter(h, 29*time.Minute))
	assert.Empty(t, troubleAfter(h, 30*time.Minute))
	h.Record("new", inNorth)
	h.Boot(h.Node("new"))
	assert.Empty(t, h.Shortages, "a node has started there")

	h = repaired(2, 1)
	assert.Len(t, h.Shortages, 1)
	h.Record("1", &v1.NodeReady{}, &v1.NodeHealthy{})
	assert.Empty(t, h.Shortages, "a node has come back")
}
