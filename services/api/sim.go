package api

import (
	"context"
	"strings"

	"connectrpc.com/connect"

	"github.com/drover-project/drover/internal/kube/memory"
	"github.com/drover-project/drover/internal/providers/sim"
	"github.com/drover-project/drover/internal/rules/admission"
	"github.com/drover-project/drover/internal/rules/pods"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

// Sim holds the simulated provider and cluster of `drover dev`.
type Sim struct {
	Provider *sim.Provider
	// Cluster is nil where the cluster is a real one.
	Cluster *memory.Cluster
}

func (s *server) simProvider(ctx context.Context) (*sim.Provider, error) {
	if s.Sim == nil {
		return nil, admission.Refuse("this server simulates nothing; `drover sim` works with `drover dev`")
	}
	_, err := s.cluster(ctx, "")
	return s.Sim.Provider, err
}

func (s *server) simCluster(ctx context.Context) (*memory.Cluster, error) {
	if _, err := s.simProvider(ctx); err != nil {
		return nil, err
	}
	if s.Sim.Cluster == nil {
		return nil, admission.Refuse("this `drover dev` uses a real cluster; use kubectl for its workloads")
	}
	return s.Sim.Cluster, nil
}

func (s *server) ApplyManifests(ctx context.Context, request *v1.ManifestsRequest) (*v1.ManifestsResponse, error) {
	return s.withManifests(ctx, request, (*memory.Cluster).Apply)
}

func (s *server) DeleteManifests(ctx context.Context, request *v1.ManifestsRequest) (*v1.ManifestsResponse, error) {
	return s.withManifests(ctx, request, (*memory.Cluster).Delete)
}

func (s *server) withManifests(ctx context.Context, request *v1.ManifestsRequest, do func(*memory.Cluster, string) ([]memory.Result, error)) (*v1.ManifestsResponse, error) {
	cluster, err := s.simCluster(ctx)
	if err != nil {
		return nil, err
	}
	results, err := do(cluster, request.GetManifests())
	if err != nil {
		return nil, connect.NewError(connect.CodeInvalidArgument, err)
	}
	response := &v1.ManifestsResponse{}
	for _, r := range results {
		response.Items = append(response.Items, &v1.ManifestResult{Kind: r.Kind, Namespace: r.Namespace, Name: r.Name, Outcome: r.Outcome})
	}
	return response, nil
}

func (s *server) ListPods(ctx context.Context, _ *v1.ListPodsRequest) (*v1.ListPodsResponse, error) {
	cluster, err := s.simCluster(ctx)
	if err != nil {
		return nil, err
	}
	response := &v1.ListPodsResponse{EvictedCount: cluster.Evictions()}
	for _, pod := range cluster.Pods() {
		status, reason := memory.PodStatus(pod)
		if events := cluster.Events(pod); reason != "" && len(events) > 0 {
			reason = strings.TrimSuffix(reason, ".") + "; " + events[len(events)-1].Message
		}
		response.Items = append(response.Items, &v1.SimPod{
			Namespace: pod.Namespace, Name: pod.Name, Node: pod.Spec.NodeName, Status: status, Reason: reason, Ready: pods.IsReady(pod),
		})
	}
	return response, nil
}

func (s *server) ListMachines(ctx context.Context, _ *v1.ListMachinesRequest) (*v1.ListMachinesResponse, error) {
	provider, err := s.simProvider(ctx)
	if err != nil {
		return nil, err
	}
	machines, err := provider.Machines()
	return &v1.ListMachinesResponse{Items: machines}, err
}

func (s *server) SetQuota(ctx context.Context, request *v1.SetQuotaRequest) (*v1.SetQuotaResponse, error) {
	provider, err := s.simProvider(ctx)
	if err != nil {
		return nil, err
	}
	if request.GetMachines() < 0 {
		return nil, errorf(connect.CodeInvalidArgument, "a quota of %d is negative; use 0 or more", request.GetMachines())
	}
	return &v1.SetQuotaResponse{}, provider.SetQuota(request.Machines)
}
