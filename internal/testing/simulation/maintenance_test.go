package simulation

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/drover-project/drover/internal/group"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

// Virtual time starts on Saturday 1 January 2000, at midnight UTC.
const nightly = `window: {start_time: "22:00"}`

func utc(text string) time.Time {
	t, _ := time.Parse("2006-01-02 15:04", "2000-"+text)
	return t
}

// skipTo leaves only the scheduler running meanwhile, since the others' polling makes days slow.
func (w *world) skipTo(t time.Time) {
	for _, name := range []string{"provisioner", "status-aggregator"} {
		w.kill(name)
		defer w.start(name)
	}
	w.pass(time.Until(t))
}

func (p *pool) maintain(name string) {
	p.Helper()
	p.must(p.api.MaintainNode(p.Context(), &v1.MaintainNodeRequest{Name: name}))
}

func (p *pool) notify(deadline time.Time, names ...string) {
	for _, name := range names {
		require.NoError(p, p.cloud.ScheduleMaintenance(name, deadline))
	}
	p.await("MaintenanceScheduled")
}

func (p *pool) heldBack() []string {
	var names []string
	for _, n := range p.state().Select(func(n *group.Node) bool { return n.Spare }) {
		names = append(names, n.Name)
	}
	return names
}

func TestByDefaultMaintenanceReplacesANodeSurgeFirst(t *testing.T) {
	scenario(t, func(w *world) {
		web := w.ready("web", "fixed_node_count: 3")
		noticed := web.nodeNames()[1]
		web.notify(time.Time{}, noticed)
		retired := web.await("NodeRetired")
		assert.Equal(w, noticed, retired.GetNode())
		assert.Equal(w, v1.NodeRetired_MAINTENANCE, retired.GetNodeRetired().GetReason())
		assert.Equal(w, bootTime, retired.at.Sub(web.await("MaintenanceScheduled").at))
		web.converge()
		assert.Len(w, web.events("NodeRetired"), 1)
	})
}

func TestRestartInPlaceKeepsTheMachinesAndTheBudgets(t *testing.T) {
	scenario(t, func(w *world) {
		web := w.ready("web", "fixed_node_count: 5, strategy: {max_unavailable: 2}, maintenance: {policy: RESTART_IN_PLACE}")
		w.deploy("shop", 10)
		w.budget("shop", 3)
		machines, most := web.machines(), 0
		web.notify(time.Time{}, machines...)
		w.until("all have restarted", func() bool {
			most = max(most, web.state().Count((*group.Node).Restarting))
			require.GreaterOrEqual(w, w.servingPods("shop"), 7)
			return len(web.events("NodeRestarted")) == 5
		})
		web.converge()
		w.pass(time.Hour)
		assert.Equal(w, 2, most)
		assert.Equal(w, machines, web.machines())
		assert.Len(w, web.events("MachineRestarted"), 5)
		assert.Empty(w, web.events("NodeUnhealthy"), "being NotReady is expected of them")
	})
}

func TestMigrationOpensASpareAndAddsNoMachine(t *testing.T) {
	scenario(t, func(w *world) {
		web := w.ready("web", "fixed_node_count: 21, maintenance: {policy: MIGRATE_WITHIN_NODE_GROUP}")
		w.deploy("shop", 38)
		spares := web.heldBack()
		require.Len(w, spares, 2)
		for _, pod := range w.pods("shop") {
			require.NotContains(w, spares, pod.Spec.NodeName)
		}
		busy := w.pods("shop")[0].Spec.NodeName

		web.maintain(busy)
		w.until("it is done", func() bool {
			require.GreaterOrEqual(w, web.status().GetAvailableNodeCount(), int64(19))
			return !web.state().Reconciling
		})
		assert.Contains(w, web.heldBack(), busy)
		assert.True(w, w.node(busy).Spec.Unschedulable)
		assert.False(w, w.node(web.await("NodeOpened").GetNode()).Spec.Unschedulable)

		web.notify(time.Time{}, web.machines()...)
		w.until("all have restarted", func() bool {
			require.GreaterOrEqual(w, web.status().GetAvailableNodeCount(), int64(19))
			return web.state().Count((*group.Node).MaintenancePending) == 0 && !web.state().Reconciling
		})
		web.converge()
		assert.Len(w, web.events("MachineRestarted"), 22)
		assert.EqualValues(w, 21, w.cloud.creates.Load())

		web.roll()
		web.converge()
		assert.EqualValues(w, 2, web.status().GetHeldBackNodeCount())
		web.apply("fixed_node_count: 21")
		web.converge()
	})
}

func TestARolloutWaitsForAWindowThatCrossesMidnight(t *testing.T) {
	scenario(t, func(w *world) {
		web := w.ready("web", `fixed_node_count: 2, maintenance: {window: {start_time: "22:00", days: [Friday]}}`)
		web.roll()
		web.converge()

		w.skipTo(utc("01-01 02:00"))
		version := web.state().Version
		w.skipTo(utc("01-09 12:00"))
		assert.Equal(w, version, web.state().Version, "a window that nothing waits for is not in the log")
		web.roll()
		assert.Equal(w, utc("01-14 22:00"), web.waitsUntil("MaintenanceWindow"))
		w.skipTo(utc("01-14 22:00"))
		assert.Equal(w, utc("01-14 22:00"), web.events("NodeRequested")[4].at)
		web.converge()
	})
}

func TestAWindowFollowsItsZoneIntoSummerTime(t *testing.T) {
	scenario(t, func(w *world) {
		w.stopDrover()
		w.pass(time.Until(utc("03-25 12:00")))
		w.startDrover(w.log)
		web := w.ready("web", `fixed_node_count: 1, maintenance: {window: {start_time: "04:00", duration: 1h, time_zone: Europe/Amsterdam}}`)
		web.roll()
		assert.Equal(w, utc("03-26 02:00"), web.waitsUntil("MaintenanceWindow"), "the day before it opened at 03:00 UTC")
		w.skipTo(utc("03-26 02:00"))
		web.converge()
		assert.Equal(w, bootTime, time.Since(utc("03-26 02:00")))
	})
}

func TestAWindowThatClosesDuringARolloutKeepsItsSurgeAndLetsAUserGoOn(t *testing.T) {
	scenario(t, func(w *world) {
		const window = `, maintenance: {window: {start_time: "01:00", duration: 90s}}`
		web := w.ready("web", "fixed_node_count: 6"+window)
		web.roll()
		w.pass(2 * time.Hour)
		assert.Len(w, web.events("NodeRetired"), 2)
		assert.Len(w, web.machines(), 7)
		assert.Equal(w, utc("01-02 01:00"), web.waitsUntil("MaintenanceWindow"))

		web.apply("fixed_node_count: 9" + window)
		w.pass(bootTime)
		assert.EqualValues(w, 9, web.status().GetReadyNodeCount(), "scaling goes on")

		web.must(w.api.ResumeRollout(w.Context(), &v1.ResumeRolloutRequest{Id: web.id, IgnoreWindow: true}))
		web.converge()
		web.roll()
		assert.Equal(w, utc("01-02 01:00"), web.waitsUntil("MaintenanceWindow"), "that was for one rollout")
	})
}

func TestHostMaintenanceWaitsForTheWindowUnlessItsDeadlineOrAUserSaysOtherwise(t *testing.T) {
	scenario(t, func(w *world) {
		w.pass(3 * time.Hour)
		web := w.ready("web", "fixed_node_count: 4, maintenance: {policy: RESTART_IN_PLACE, "+nightly+"}")
		names := web.nodeNames()
		web.notify(utc("01-01 06:00"), names[0])
		web.notify(time.Time{}, names[1], names[2])
		web.must(w.api.MaintainNode(w.Context(), &v1.MaintainNodeRequest{Name: names[3], StartAt: timestamppb.New(utc("01-01 04:00"))}))
		w.pass(time.Minute)
		require.NoError(w, w.cloud.CancelMaintenance(names[2]))
		assert.Equal(w, utc("01-01 05:00"), web.waitsUntil("MaintenanceScheduled"))

		w.pass(24 * time.Hour)
		started := map[string]time.Time{}
		for _, event := range web.events("RestartRequested") {
			started[event.GetNode()] = event.at
		}
		assert.Equal(w, map[string]time.Time{names[3]: utc("01-01 04:00"), names[0]: utc("01-01 05:00"), names[1]: utc("01-01 22:00")}, started)
		web.converge()
	})
}

func TestADeadlineLeavesTimeForEveryNodeThatHasIt(t *testing.T) {
	scenario(t, func(w *world) {
		w.pass(3 * time.Hour)
		web := w.ready("web", "fixed_node_count: 3, maintenance: {"+nightly+"}")
		old := web.machines()
		web.notify(utc("01-01 08:00"), old...)
		w.pass(time.Until(utc("01-01 08:00")))
		assert.Equal(w, utc("01-01 05:00").Add(bootTime), web.await("NodeRetired").at)
		assert.False(w, slices.ContainsFunc(web.machines(), func(name string) bool { return slices.Contains(old, name) }))
	})
}

// publish gives the catalog a newer infrastructure version of the group's image.
func (p *pool) publish(infra int32) {
	image := proto.CloneOf(p.state().Current().GetImage())
	image.InfraVersion = infra
	p.kill("provisioner")
	catalog := proto.CloneOf(p.settings().GetCatalog())
	catalog.Images = append(catalog.Images, image)
	p.settings().Catalog = catalog
	p.start("provisioner")
	p.pass(time.Hour)
}

func TestTwoImagesWithinTwentyEightDays(t *testing.T) {
	scenario(t, func(w *world) {
		never := w.ready("never", "fixed_node_count: 1")
		pinned := w.ready("pinned", `version: "1.33-nebius-node.1", fixed_node_count: 1, maintenance: {interval: AS_NEEDED}`)
		eager := w.ready("eager", "fixed_node_count: 1, maintenance: {interval: AS_NEEDED}")
		steady := w.ready("steady", "fixed_node_count: 1, maintenance: {interval: RECURRENT}")
		before := never.status().GetVersion()

		steady.publish(101)
		first := steady.await("ImageAdopted").at
		steady.publish(102)
		steady.publish(103)
		assert.Regexp(w, `\.103$`, eager.status().GetVersion())
		assert.Regexp(w, `\.101$`, steady.status().GetVersion())
		assert.Equal(w, first.Add(28*24*time.Hour), steady.waitsUntil("ImageOffered"))

		w.skipTo(first.Add(28 * 24 * time.Hour))
		steady.converge()
		assert.Regexp(w, `\.103$`, steady.status().GetVersion())
		assert.Len(w, steady.events("ImageAdopted"), 2)
		assert.Equal(w, before, never.status().GetVersion())
		assert.Regexp(w, `node\.1$`, pinned.status().GetVersion())
	})
}

func TestAnAdoptedImageSurvivesAnApplyAndStaysUndone(t *testing.T) {
	scenario(t, func(w *world) {
		const spec = "fixed_node_count: 1, maintenance: {interval: AS_NEEDED}"
		web := w.ready("web", spec)
		before := web.status().GetVersion()
		web.publish(101)
		version := web.state().Version
		web.apply(spec)
		assert.Equal(w, version, web.state().Version)

		web.undo()
		w.pass(time.Hour)
		assert.Equal(w, before, web.status().GetVersion())
	})
}
