package memory

import (
	"cmp"
	"context"
	"errors"
	"strconv"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/drover-project/drover/internal/kube"
)

// UID implements kube.Cluster.
func (c *Cluster) UID(ctx context.Context) (string, error) {
	if err := c.call(ctx, func() error { return nil }); err != nil {
		return "", err
	}
	return cmp.Or(c.opts.UID, "embedded"), nil
}

// WatchUID implements kube.Cluster. Nothing can come between the cluster and its process, so it calls seen only once.
func (c *Cluster) WatchUID(ctx context.Context, _ time.Duration, seen func(string, error)) {
	seen(c.UID(ctx))
	<-ctx.Done()
}

// Now implements kube.Cluster.
func (c *Cluster) Now() time.Time { return time.Now() }

// ReadLogMark implements kube.Cluster.
func (c *Cluster) ReadLogMark(ctx context.Context, name string) (mark kube.LogMark, err error) {
	err = c.call(ctx, func() error {
		if stored, found := c.marks[name]; found {
			mark, mark.Version = stored, versionOf(stored)
		}
		return nil
	})
	return mark, err
}

// WriteLogMark implements kube.Cluster.
func (c *Cluster) WriteLogMark(ctx context.Context, name string, mark kube.LogMark) (string, error) {
	return versionOf(mark), c.call(ctx, func() error {
		if stored, found := c.marks[name]; found != (mark.Version != "") || found && versionOf(stored) != mark.Version {
			return apierrors.NewConflict(coordinationv1.Resource("leases"), name, errors.New("it has changed"))
		}
		c.marks[name] = mark
		c.saveSoon()
		return nil
	})
}

func versionOf(mark kube.LogMark) string {
	return strconv.FormatUint(mark.Sequence, 10) + mark.CommitID
}
