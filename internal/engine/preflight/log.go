package preflight

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/drover-project/drover/internal/engine/view"
	"github.com/drover-project/drover/internal/kube"
)

// ErrLogWentBack means that the cluster knows of a commit which the log doesn't have.
var ErrLogWentBack = errors.New("the log has gone back, or was replaced")

// CheckLog returns the mark that a cluster keeps of the log, and fails with ErrLogWentBack if the log lacks that commit.
func CheckLog(ctx context.Context, v *view.View, installation, cluster string, marks kube.LogMarks) (kube.LogMark, error) {
	mark, err := marks.ReadLogMark(ctx, kube.LogMarkName(installation, cluster))
	if err != nil {
		return mark, fmt.Errorf("read the log's mark in the cluster: %w", err)
	}
	return mark, CheckMark(ctx, v, mark)
}

// CheckMark is CheckLog for a mark that has been read.
func CheckMark(ctx context.Context, v *view.View, mark kube.LogMark) error {
	if mark.Sequence == 0 {
		return nil
	}
	// The log is asked after the cluster, so that it has whatever was marked.
	if err := v.Sync(ctx); err != nil {
		return err
	}
	if e := v.Get(mark.GroupID); e != nil && e.Group != nil && mark.LogID == v.Extent().LogID && e.Group.LastCommitID == mark.CommitID {
		return nil
	}
	found, err := v.Has(ctx, mark.LogID, mark.Sequence, mark.CommitID)
	if err == nil && !found {
		err = fmt.Errorf("%w: it lacks commit %d, of %s, which the cluster has a mark of", ErrLogWentBack, mark.Sequence, mark.Time.UTC().Format(time.DateTime+" UTC"))
	}
	return err
}
