package provisioner

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/drover-project/drover/internal/engine/loop"
	"github.com/drover-project/drover/internal/engine/preflight"
	"github.com/drover-project/drover/internal/engine/view"
	"github.com/drover-project/drover/internal/group"
	"github.com/drover-project/drover/internal/kube"
	"github.com/drover-project/drover/internal/platform/retry"
	"github.com/drover-project/drover/internal/store/eventlog"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

// markInterval is how far the mark may trail the services' commits. It follows a user's change at once.
const markInterval = time.Second

// logMarker keeps the cluster's mark of the log up to date, and puts the groups on hold if the log has gone back behind it.
type logMarker struct {
	*provisioner

	// newest is the entry with the last commit of the cluster's groups.
	newest atomic.Pointer[view.Entry]
	// stored is nil until the mark has been read and checked, and again after a write that failed.
	stored *kube.LogMark
}

// startMarking returns once the log has the marked commit, or the groups are on hold.
func (p *provisioner) startMarking(ctx context.Context) error {
	m := &logMarker{provisioner: p}
	step := func() error {
		err := m.step(ctx)
		p.Report(err)
		return err
	}
	var job *loop.Job
	job = p.loop.NewJob("mark the log", func() time.Duration {
		if err := step(); err != nil && ctx.Err() == nil {
			p.loop.Logger().WarnContext(ctx, "the log's mark in the cluster can't be written, and will be tried again", "error", err)
			job.Wake()
		}
		return markInterval
	})
	p.loop.OnCommit(func(entry *view.Entry) {
		if entry.Broken != nil {
			return
		}
		if m.offer(entry); entry.Group.UpdatedAt.Equal(entry.Group.LastCommitAt) {
			job.WakeNow()
		} else {
			job.Wake()
		}
	})
	for _, entry := range p.loop.Groups() {
		if entry.Broken == nil {
			m.offer(entry)
		}
	}
	_, err := retry.Until(ctx, "the log's mark in the cluster", func() (any, error) { return nil, step() })
	return err
}

func (m *logMarker) offer(entry *view.Entry) {
	for {
		if newest := m.newest.Load(); newest != nil && newest.Sequence >= entry.Sequence || m.newest.CompareAndSwap(newest, entry) {
			return
		}
	}
}

func (m *logMarker) step(ctx context.Context) (err error) {
	v, cluster, lost := m.loop.View(), m.Config.GetName(), false
	if m.stored == nil {
		mark, err := preflight.CheckLog(ctx, v, m.Installation, cluster, m.Cluster)
		if lost = errors.Is(err, preflight.ErrLogWentBack); lost {
			err = m.holdGroups(ctx, mark, err)
		}
		if err != nil {
			return err
		}
		m.stored = &mark
	}
	next := kube.LogMark{LogID: v.Extent().LogID, Version: m.stored.Version}
	if newest := m.newest.Load(); newest != nil {
		next.Sequence, next.GroupID, next.CommitID, next.Time = newest.Sequence, newest.ID, newest.Group.LastCommitID, newest.Group.LastCommitAt
	}
	if !lost && next.Sequence <= m.stored.Sequence {
		return nil
	}
	m.stored = nil
	if next.Version, err = m.Cluster.WriteLogMark(ctx, kube.LogMarkName(m.Installation, cluster), next); err != nil {
		return fmt.Errorf("write the log's mark in the cluster: %w", err)
	}
	m.stored = &next
	return nil
}

// holdGroups comes before the mark is written over, so that a crash loses no evidence.
func (m *logMarker) holdGroups(ctx context.Context, mark kube.LogMark, evidence error) error {
	v := m.loop.View()
	// Another log is one that was restored, whose groups are on hold already, or a new one, whose groups have no past.
	replaced := mark.LogID != v.Extent().LogID
	held := func(g *group.Group) bool {
		return g.Deleted || g.OnHold() && !g.Hold.Answered || replaced && (g.OnHold() || !g.HasHistory)
	}
	for _, entry := range m.loop.Groups() {
		for ; entry.Broken == nil && !held(entry.Group); entry = v.Get(entry.ID) {
			commit := entry.NextCommit(m.loop.NewID(), m.loop.Now(), []*v1.Event{group.NewEvent("", &v1.NodeGroupRestored{LostCommitTime: timestamppb.New(mark.Time)})})
			commit.Author = &v1.Commit_Service{Service: "provisioner"}
			if err := v.Write(ctx, entry, commit); err == nil {
				m.loop.Logger().WarnContext(ctx, "a group is put on hold", "group", entry.Group.Name, "reason", evidence)
				break
			} else if !errors.Is(err, eventlog.ErrConflict) {
				return err
			}
		}
	}
	return nil
}
