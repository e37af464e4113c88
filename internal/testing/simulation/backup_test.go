package simulation

import (
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/drover-project/drover/internal/store/backup"
	"github.com/drover-project/drover/internal/store/eventlog"
	"github.com/drover-project/drover/internal/store/status"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

const (
	keepsAll   = "keep them as they are"
	withSSHKey = "cloud_init_user_data: ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIOMqqnkVzrm0SdG6UOoqKLsabgH5C9okWi0dh2l9GKJl"
	oneToANode = "containers: [{name: main, image: app, resources: {requests: {cpu: 3}}}]"
)

// backUp returns what restores the log as it is now, and then checks that Drover touches nothing for an hour.
func (w *world) backUp() (restore func()) {
	w.pass(0)
	entries, old, takenAt := w.entries(), w.log, time.Now()
	return func() {
		w.checkLog()
		w.stopDrover()
		log := &eventlog.Memory{ID: old.ID + "restored"}
		for _, entry := range entries {
			w.log = old
			commits := w.commits(entry)
			if !entry.Group.Deleted {
				commits = append(commits, backup.Hold("dev", entry.ID, entry.Group.Version, takenAt, time.Now()))
			}
			var last uint64
			for _, commit := range commits {
				var err error
				last, err = log.Append(w.Context(), commit, last)
				require.NoError(w, err)
			}
		}
		w.status = &status.Memory{}
		w.touchesNothing(func() {
			w.startDrover(log)
			w.pass(time.Hour)
		})
	}
}

// cutLog returns what drops the commits from now on, as a lost disk would, and then checks that Drover touches nothing
// for an hour.
func (w *world) cutLog() (rewind func()) {
	w.pass(0)
	kept := w.view.Position()
	return func() {
		// The mark in the cluster may trail the log by a second.
		w.pass(2 * time.Second)
		w.checkLog()
		w.stopDrover()
		log, last := &eventlog.Memory{ID: w.log.ID}, map[string]uint64{}
		commits := make([]*v1.Commit, w.view.Position())
		for _, entry := range w.entries() {
			for sequence := uint64(0); sequence < entry.Sequence; {
				commit, next, err := w.log.Next(w.Context(), "dev", entry.ID, sequence)
				require.NoError(w, err)
				commits[next-1], sequence = commit, next
			}
		}
		for _, commit := range commits[:kept] {
			var err error
			last[commit.GetGroupId()], err = log.Append(w.Context(), commit, last[commit.GetGroupId()])
			require.NoError(w, err)
		}
		w.touchesNothing(func() {
			w.startDrover(log)
			w.pass(time.Hour)
		})
	}
}

// touchesNothing checks that Drover makes and stops no machine, removes no pod, and deletes or cordons no Node.
func (w *world) touchesNothing(during func()) {
	w.Helper()
	calls := func() []int64 {
		return []int64{w.cloud.creates.Load(), w.cloud.deletes.Load(), w.network.evictions.Load(), w.network.podDeletes.Load()}
	}
	before, nodes := calls(), w.cluster.Nodes()
	defer w.cloud.beforeStop.Store(w.cloud.beforeStop.Swap(new(func(name string) { w.Errorf("%s is stopped", name) })))
	during()
	require.Equal(w, before, calls(), "creates, deletes, evictions and deletions of pods")
	for _, node := range nodes {
		assert.False(w, w.node(node.Name).Spec.Unschedulable && !node.Spec.Unschedulable, "%s is cordoned", node.Name)
	}
}

func (p *pool) resume() { p.must(p.api.ResumeRollout(p.Context(), &v1.ResumeRolloutRequest{Id: p.id})) }

// resumeUnharmed is for a group whose status promises to keep its nodes.
func (p *pool) resumeUnharmed() {
	p.Helper()
	p.touchesNothing(func() {
		require.Contains(p, p.waitsFor("OnResume"), keepsAll)
		p.resume()
		p.converge()
		p.pass(time.Hour)
	})
	for _, node := range p.nodes() {
		assert.False(p, node.Spec.Unschedulable, node.Name)
	}
}
