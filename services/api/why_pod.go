package api

import (
	"context"

	"connectrpc.com/connect"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/drover-project/drover/internal/explain/why"
	"github.com/drover-project/drover/internal/group"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

func (s *server) WhyPod(ctx context.Context, request *v1.WhyPodRequest) (*v1.Explanation, error) {
	namespace, name := request.GetNamespace(), request.GetName()
	if len(validation.IsDNS1123Label(namespace))+len(validation.IsDNS1123Subdomain(name)) > 0 {
		return nil, errorf(connect.CodeInvalidArgument, "%.80q is no pod's namespace and name; `kubectl get pods -A` lists them", namespace+"/"+name)
	}
	cluster, err := s.cluster(ctx, request.GetParentId())
	if err != nil {
		return nil, err
	}
	here := cluster.Config.GetName()
	ctx, cancel := context.WithTimeout(ctx, liveReadTimeout)
	defer cancel()
	reached, err := s.kubeOf(ctx, here)
	if err != nil {
		return nil, errorf(connect.CodeUnavailable, "cluster %s can't be reached: %s", here, group.ShortError(err))
	}
	pod, err := reached.GetPod(ctx, namespace, name)
	if apierrors.IsNotFound(err) {
		return nil, errorf(connect.CodeNotFound, "cluster %s has no pod %s/%s; `kubectl get pods -n %[2]s` lists them", here, namespace, name)
	} else if err != nil {
		return nil, errorf(connect.CodeUnavailable, "the pod can't be read: %s; `drover doctor` checks the api's permissions", group.ShortError(err))
	}
	var groups []*group.Group
	for _, entry := range s.View.InCluster(here) {
		if entry.Group != nil && !entry.Group.Deleted {
			groups = append(groups, entry.Group)
		}
	}
	return why.ExplainPod(pod, groups, cluster.Config.GetAutoscaler().GetPriorityCutoff()), nil
}
