package kube

import (
	"context"

	batchv1 "k8s.io/api/batch/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Jobs is the part of a Cluster that runs the Jobs of hooks. All calls are live, so that they need permissions only in the
// namespaces of those hooks.
type Jobs interface {
	GetCronJob(ctx context.Context, namespace, name string) (*batchv1.CronJob, error)
	GetJob(ctx context.Context, namespace, name string) (*batchv1.Job, error)
	CreateJob(ctx context.Context, job *batchv1.Job) error
}

func (c *client) GetCronJob(ctx context.Context, namespace, name string) (*batchv1.CronJob, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	return c.batch.CronJobs(namespace).Get(ctx, name, metav1.GetOptions{})
}

func (c *client) GetJob(ctx context.Context, namespace, name string) (*batchv1.Job, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	return c.batch.Jobs(namespace).Get(ctx, name, metav1.GetOptions{})
}

func (c *client) CreateJob(ctx context.Context, job *batchv1.Job) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	_, err := c.batch.Jobs(job.Namespace).Create(ctx, job, metav1.CreateOptions{})
	return err
}
