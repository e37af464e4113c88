package awstest_test

import (
	"context"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/drover-project/drover/e2e/awstest"
	"github.com/drover-project/drover/pkg/provider"
)

func withInstanceStore(r *provider.Request) { r.Template.Resources.Platform = "m6id.large" }

func TestAnInstanceThatAStopWouldHarmIsOnlyRebooted(t *testing.T) {
	for harm, edit := range map[string]func(*provider.Request){"wipe its instance store": withInstanceStore, "Spot instance can't be stopped": spot} {
		t.Run(harm, func(t *testing.T) {
			f := start(t)
			id, due := f.create("db-1", edit), time.Now().Add(time.Hour)

			f.Schedule(id, "instance-reboot", due)
			require.NoError(t, f.provider.Restart(t.Context(), "db-1"))
			assert.Zero(t, f.get("db-1").Maintenance)

			f.Schedule(id, "instance-retirement", due)
			require.ErrorContains(t, f.provider.Restart(t.Context(), "db-1"), harm)
			assert.Equal(t, 1, f.Calls("ec2:RebootInstances"))
			assert.Zero(t, f.Calls("ec2:StopInstances"))
		})
	}
}

func TestARestartThatWasCutShortGoesOn(t *testing.T) {
	f := start(t)
	f.create("web-1")
	f.Inject("ec2:StartInstances", awstest.Fault{Code: "InsufficientInstanceCapacity"})
	require.ErrorContains(t, f.provider.Restart(t.Context(), "web-1"), "InsufficientInstanceCapacity")
	require.True(t, f.get("web-1").Stopped)

	f.reopen()
	require.NoError(t, f.provider.Restart(t.Context(), "web-1"))
	assert.False(t, f.get("web-1").Stopped)
	assert.Equal(t, 1, f.Calls("ec2:StopInstances"))
}

func TestTheNoticeIsTheFirstEventThatIsStillToCome(t *testing.T) {
	f := start(t)
	id, now := f.create("web-1"), time.Now().Truncate(time.Second)
	f.Schedule(id, "system-reboot", now.Add(time.Hour))
	f.CancelEvents(id)
	f.Schedule(id, "instance-stop", now.Add(3*time.Hour))
	f.Schedule(id, "system-maintenance", now.Add(2*time.Hour))
	assert.WithinDuration(t, now.Add(2*time.Hour), f.list()[0].Maintenance.Deadline, 0)
}

func TestAnInstanceThatSomebodyTerminatedIsGoneAtOnce(t *testing.T) {
	f := start(t)
	_, err := f.EC2.TerminateInstances(t.Context(), &ec2.TerminateInstancesInput{InstanceIds: []string{f.create("web-1", spot)}})
	require.NoError(t, err)
	_, err = f.provider.Get(t.Context(), "web-1")
	require.ErrorIs(t, err, provider.ErrNotFound)
	require.NotErrorIs(t, err, provider.ErrNotListed)
}

func TestAPreemptedInstanceThatWasDeletedIsNoStrayOfTheNextProcess(t *testing.T) {
	f := start(t)
	f.Preempt(f.create("web-1", spot))
	require.NoError(t, f.provider.Delete(t.Context(), "web-1"))
	f.reopen()
	assert.Empty(t, f.list())
}

func TestAPreemptedInstanceIsKnownAfterEC2HasRemovedItsTags(t *testing.T) {
	f := start(t)
	id := f.create("web-1", spot)
	f.Preempt(id)
	_, err := f.EC2.DeleteTags(t.Context(), &ec2.DeleteTagsInput{Resources: []string{id}, Tags: f.Instance(id).Tags})
	require.NoError(t, err)
	assert.True(t, f.get("web-1").Preempted)
}

func TestTheOtherZonesWorkWhileOneIsDown(t *testing.T) {
	f := start(t)
	inB := func(r *provider.Request) { r.Zone = awstest.ZoneB }
	cutOff := f.create("a-1")
	f.create("b-1", inB)
	f.TakeDown(awstest.ZoneA)

	machines, err := f.provider.List(t.Context(), installation, tags.Cluster)
	require.ErrorIs(t, err, provider.ErrIncomplete)
	assert.Equal(t, []provider.Machine{f.get("b-1")}, machines)
	_, err = f.provider.Get(t.Context(), "a-1")
	require.ErrorContains(t, err, "Unavailable")
	require.NotErrorIs(t, err, provider.ErrNotFound)
	f.Preempt(f.idOf("b-1"))
	assert.True(t, f.get("b-1").Preempted)
	require.NoError(t, f.provider.Delete(t.Context(), "b-1"))

	made := f.create("b-2", inB)
	f.reopen()
	assert.Equal(t, made, f.create("b-2", inB))
	assert.ElementsMatch(t, []string{cutOff, made}, f.Live())
}

func TestAnUnlistedInstanceHidesNoOtherDuringAnOutage(t *testing.T) {
	f := start(t)
	inB := func(r *provider.Request) { r.Zone = awstest.ZoneB }
	f.create("b-1", inB)
	f.Unlist(f.create("b-2", inB), -1)
	f.create("b-3", inB)
	f.TakeDown(awstest.ZoneA)

	machines, err := f.provider.List(t.Context(), installation, tags.Cluster)
	require.ErrorIs(t, err, provider.ErrIncomplete)
	assert.ElementsMatch(t, []provider.Machine{f.get("b-1"), f.get("b-3")}, machines)
}

func TestAFailedJoinIsReadFromTheConsole(t *testing.T) {
	f := start(t)
	f.Print(f.create("web-1"), "booting\r\ndrover-join-failed: swap is on\r\n")
	f.Inject("ec2:GetConsoleOutput", awstest.Fault{Code: "UnsupportedOperation"})
	failure, err := f.provider.JoinFailure(t.Context(), "web-1")
	require.NoError(t, err)
	assert.Equal(t, "swap is on", failure)
}

// listen runs Notify until the test ends, and counts its news.
func (f *fixture) listen() *atomic.Int32 {
	var (
		news    atomic.Int32
		running sync.WaitGroup
	)
	ctx, cancel := context.WithCancel(f.Context())
	listener := f.provider
	running.Go(func() { listener.Notify(ctx, func() { news.Add(1) }) })
	f.Cleanup(func() {
		cancel()
		running.Wait()
	})
	return &news
}

func TestASpotWarningIsNewsAndOutlivesTheProcess(t *testing.T) {
	f := start(t)
	id, at := f.create("web-1", spot), time.Now().Truncate(time.Second)
	f.Inject("sqs:ReceiveMessage", awstest.Fault{Code: "AccessDenied"})
	news := f.listen()

	f.Warn(id, at)
	f.await("the news", func() bool { return news.Load() == 1 })
	assert.WithinDuration(t, at.Add(2*time.Minute), f.list()[0].PreemptAt, 0)

	f.await("an empty queue", func() bool { return f.Queued() == 0 })
	f.reopen()
	assert.WithinDuration(t, at.Add(2*time.Minute), f.get("web-1").PreemptAt, 0)
}

func TestAMessageThatIsNoWarningForOneOfOursIsDropped(t *testing.T) {
	f := start(t)
	now := time.Now()
	f.Warn(f.create("on-demand"), now)
	f.Warn(f.create("old-news", spot), now.Add(-time.Hour))
	f.Warn(f.create("foreign", spot, func(r *provider.Request) { r.Tags.Installation = "other" }), now)
	f.Warn("i-00000000000000000", now.Add(-time.Hour))
	f.Warn("*", now)
	f.Send(`{"detail-type": "EC2 Instance Rebalance Recommendation", "source": "aws.ec2", "detail": {"instance-id": "` + f.idOf("old-news") + `"}}`)
	f.Send("no JSON")

	news := f.listen()
	f.await("an empty queue", func() bool { return f.Queued() == 0 })

	assert.Zero(t, news.Load())
	assert.Zero(t, f.Calls("ec2:CreateTags"))
}
