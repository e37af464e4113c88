package vm_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/drover-project/drover/pkg/provider"
)

type libvirtStep struct {
	name      string
	procedure uint32
	nth       int32
}

var libvirtCreateSteps = []libvirtStep{
	{"define", procDefine, 1},
	{"disk", procCreateVolume, 1},
	{"empty seed", procCreateVolume, 2},
	{"start of upload", procUpload, 1},
	{"console", procCreateVolume, 3},
	{"autostart", procSetAutostart, 1},
	{"start", procStart, 1},
	{"half of the record", procSetMetadata, 1},
}

func TestLibvirtResumesOrSweepsACreateThatWasCutAtAnyStep(t *testing.T) {
	r := newRack(t, 1)
	for _, step := range libvirtCreateSteps {
		for _, resume := range []bool{true, false} {
			t.Logf("cut after %s, resume %t", step.name, resume)
			r.relays[0].failAfter(step.procedure, step.nth)
			requirePassing(t, r.tryCreate(tinyRequest("a", "")))
			r.relays[0].down.Store(false)

			r.reopen()
			listed := r.list()
			require.Len(t, listed, 1)
			require.False(t, listed[0].Stopped, "it is about to start")
			if resume {
				require.Equal(t, listed[0], r.create(tinyRequest("a", "")))
				require.Equal(t, "running", r.hosts[0].virsh(t, "domstate", "a"))
				require.Contains(t, r.read(0, "*-seed.img"), "zz-drover-join")
				require.Len(t, r.files(0), 3)
			}
			r.delete(listed[0].Name)
			r.requireEmpty()
		}
	}
}

func TestLibvirtFinishesADeleteThatWasCutAtAnyStep(t *testing.T) {
	r := newRack(t, 1)
	for _, step := range []libvirtStep{
		{"autostart", procSetAutostart, 1},
		{"power off", procDestroy, 1},
		{"first volume", procDeleteVolume, 1},
		{"last volume", procDeleteVolume, 3},
		{"undefine", procUndefine, 1},
	} {
		t.Log("cut after", step.name)
		r.create(tinyRequest("a", ""))
		r.relays[0].failAfter(step.procedure, step.nth)
		requirePassing(t, r.Delete(t.Context(), "a"))
		r.relays[0].down.Store(false)
		if len(r.files(0)) > 0 {
			require.Len(t, r.list(), 1, "what is left can be found")
		}
		r.reopen()
		r.delete("a")
		r.requireEmpty()
	}
}

func TestLibvirtWorksAroundAHypervisorThatIsDown(t *testing.T) {
	r := newRack(t, 2)
	hidden, visible := r.create(tinyRequest("hidden", "zone-0")), r.create(tinyRequest("visible", "zone-1"))
	r.relays[0].down.Store(true)
	r.reopen()

	listed, err := r.List(t.Context(), tinyTags.Installation, tinyTags.Cluster)
	require.ErrorIs(t, err, provider.ErrIncomplete)
	require.Equal(t, []provider.Machine{visible}, listed)
	_, err = r.Get(t.Context(), "hidden")
	requirePassing(t, err)
	requirePassing(t, r.Delete(t.Context(), "hidden"))
	requirePassing(t, r.Restart(t.Context(), "hidden"))
	requirePassing(t, r.Release(t.Context(), "hidden"))
	requirePassing(t, r.tryCreate(tinyRequest("hidden", "")))
	requirePassing(t, r.tryCreate(tinyRequest("zoned", "zone-0")))

	assert.Equal(t, visible, r.get("visible"))
	require.NoError(t, r.Restart(t.Context(), "visible"))
	r.delete("visible")
	replacement := r.create(tinyRequest("replacement", ""))

	r.relays[0].down.Store(false)
	assert.ElementsMatch(t, []provider.Machine{hidden, replacement}, r.list())
}

func TestLibvirtMakesNoSecondMachineWhileTheFirstMayRun(t *testing.T) {
	r := newRack(t, 2)
	r.relays[0].failAfter(procStart, 1)
	requirePassing(t, r.tryCreate(tinyRequest("a", "")))
	r.reopen()
	requirePassing(t, r.tryCreate(tinyRequest("a", "")))
	r.relays[0].down.Store(false)
	r.create(tinyRequest("a", ""))
	assert.Equal(t, []string{"a"}, r.domains(0))
	assert.Empty(t, r.domains(1))
}

func TestLibvirtNeverTakesALeftoverForTheMachine(t *testing.T) {
	r := newRack(t, 2)
	r.relays[0].failAfter(procDefine, 1)
	machine := r.create(tinyRequest("a", ""))
	r.relays[0].down.Store(false)
	require.Equal(t, "shut off", r.hosts[0].virsh(t, "domstate", "a"))
	assert.Equal(t, []provider.Machine{machine}, r.list())

	r.relays[1].down.Store(true)
	_, err := r.Get(t.Context(), "a")
	requirePassing(t, err)
	requirePassing(t, r.tryCreate(tinyRequest("a", "")))
	r.relays[1].down.Store(false)
	r.delete("a")
	r.requireEmpty()
}

func TestLibvirtCallsEndWithTheirContext(t *testing.T) {
	r := newRack(t, 1)
	for _, step := range libvirtCreateSteps {
		ctx, cancel := context.WithCancel(t.Context())
		returned := make(chan struct{})
		r.relays[0].after(step.procedure, step.nth, func() bool {
			cancel()
			<-returned
			return false
		})
		_, err := r.Create(ctx, tinyRequest("a", ""))
		close(returned)
		require.ErrorIs(t, err, context.Canceled, step.name)
		r.delete("a")
		r.requireEmpty()
	}
}

func TestLibvirtReportsNoStopInTheMiddleOfARestart(t *testing.T) {
	r := newRack(t, 1)
	machine := r.create(tinyRequest("a", ""))
	r.relays[0].failAfter(procDestroy, 1)
	requirePassing(t, r.Restart(t.Context(), "a"))
	r.relays[0].down.Store(false)
	require.Equal(t, "shut off", r.hosts[0].virsh(t, "domstate", "a"))
	r.options.ShutdownTimeout = time.Hour
	r.reopen()
	assert.Equal(t, machine, r.get("a"))
	require.NoError(t, r.Restart(t.Context(), "a"))
	assert.Equal(t, "running", r.hosts[0].virsh(t, "domstate", "a"))

	r.hosts[0].virsh(t, "destroy", "a")
	machine.Stopped = true
	assert.Equal(t, []provider.Machine{machine}, r.list())
	assert.Equal(t, machine, r.create(tinyRequest("a", "")), "a repeated create leaves it stopped")
}
