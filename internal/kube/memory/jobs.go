package memory

import (
	"context"
	"errors"

	batchv1 "k8s.io/api/batch/v1"
)

var errNoJobs = errors.New("the embedded cluster runs no Jobs; start `drover dev` with --kubeconfig, or leave out cron_job")

// GetCronJob implements kube.Cluster.
func (*Cluster) GetCronJob(context.Context, string, string) (*batchv1.CronJob, error) {
	return nil, errNoJobs
}

// GetJob implements kube.Cluster.
func (*Cluster) GetJob(context.Context, string, string) (*batchv1.Job, error) { return nil, errNoJobs }

// CreateJob implements kube.Cluster.
func (*Cluster) CreateJob(context.Context, *batchv1.Job) error { return errNoJobs }
