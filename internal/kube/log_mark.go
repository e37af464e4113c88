package kube

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const markAnnotation = "drover.dev/last-commit"

// LogMark names a recent commit of a cluster's groups. It is kept in the cluster, so that it outlasts a loss in NATS.
type LogMark struct {
	LogID    string    `json:"log"`
	Sequence uint64    `json:"sequence"`
	GroupID  string    `json:"group"`
	CommitID string    `json:"commit"`
	Time     time.Time `json:"time"`
	// Version is that of the stored mark, and empty if there is none.
	Version string `json:"-"`
}

// LogMarks keeps each mark in a Lease in kube-node-lease.
type LogMarks interface {
	// ReadLogMark reads a mark, live. It has no sequence if none is stored.
	ReadLogMark(ctx context.Context, name string) (LogMark, error)
	// WriteLogMark returns the mark's new version. It fails unless the stored one is still at the mark's.
	WriteLogMark(ctx context.Context, name string, mark LogMark) (string, error)
}

// LogMarkName returns the name of the mark for one cluster of an installation.
func LogMarkName(installation, cluster string) string {
	return fmt.Sprintf("drover-log-%.8x", sha256.Sum256(fmt.Appendf(nil, "%q %q", installation, cluster)))
}

func (c *client) ReadLogMark(ctx context.Context, name string) (mark LogMark, err error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	lease, err := c.coordination.Leases(corev1.NamespaceNodeLease).Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return mark, IgnoreNotFound(err)
	}
	// One that somebody has spoiled is no evidence, and is written over.
	if json.Unmarshal([]byte(lease.Annotations[markAnnotation]), &mark) != nil {
		mark = LogMark{}
	}
	mark.Version = lease.ResourceVersion
	return mark, nil
}

func (c *client) WriteLogMark(ctx context.Context, name string, mark LogMark) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	text, err := json.Marshal(mark)
	if err != nil {
		return "", err
	}
	leases := c.coordination.Leases(corev1.NamespaceNodeLease)
	lease := &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Name: name, ResourceVersion: mark.Version, Annotations: map[string]string{markAnnotation: string(text)}}}
	if mark.Version == "" {
		lease, err = leases.Create(ctx, lease, metav1.CreateOptions{})
	} else {
		lease, err = leases.Update(ctx, lease, metav1.UpdateOptions{})
	}
	if err != nil {
		return "", err
	}
	return lease.ResourceVersion, nil
}
