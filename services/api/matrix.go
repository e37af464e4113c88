package api

import (
	"cmp"
	"context"
	"slices"

	"connectrpc.com/connect"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/version"

	"github.com/drover-project/drover/internal/rules/admission"
	"github.com/drover-project/drover/internal/rules/catalog"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

func (s *server) GetCompatibilityMatrix(ctx context.Context, request *v1.GetNodeGroupCompatibilityMatrixRequest) (*v1.NodeGroupCompatibilityMatrix, error) {
	// A Nebius SDK has no way to name a cluster here.
	names := s.clusterNames(ctx)
	if name := cmp.Or(request.GetParentId(), s.Config.GetDefaultCluster()); name != "" || len(names) == 0 {
		names = []string{name}
	}
	var images []*v1.Image
	for _, name := range names {
		cluster, err := s.cluster(ctx, name)
		if err != nil {
			return nil, err
		}
		offer := s.Catalogs.Of(cluster.Config)
		if offer.Unlisted != nil {
			return nil, offer.Unlisted
		}
		images = append(images, offer.Catalog.GetImages()...)
	}
	controlPlane := request.GetClusterKubernetesVersion()
	if _, err := version.ParseMajorMinor(controlPlane); err != nil && controlPlane != "" {
		return nil, errorf(connect.CodeInvalidArgument, `cluster_kubernetes_version %.40q is not MAJOR.MINOR; write it as "1.31"`, controlPlane)
	}
	return matrixOf(slices.DeleteFunc(images, func(image *v1.Image) bool {
		return controlPlane != "" && !admission.CanJoin(catalog.Minor(image), controlPlane) ||
			request.GetPlatform() != "" && !slices.Contains(image.GetPlatforms(), request.GetPlatform())
	})), nil
}

func matrixOf(images []*v1.Image) *v1.NodeGroupCompatibilityMatrix {
	matrix := &v1.NodeGroupCompatibilityMatrix{}
	type combination struct{ minor, os, drivers string }
	versions := map[string]*v1.NodeGroupCompatibilityVersion{}
	items := map[combination]*v1.NodeGroupCompatibilityVersionItem{}
	for _, image := range images {
		key := combination{catalog.Minor(image), image.GetOs(), image.GetDriversPreset()}
		if versions[key.minor] == nil {
			versions[key.minor] = &v1.NodeGroupCompatibilityVersion{KubernetesVersion: key.minor}
			matrix.Versions = append(matrix.Versions, versions[key.minor])
		}
		if items[key] == nil {
			items[key] = &v1.NodeGroupCompatibilityVersionItem{Os: key.os, DriversPreset: key.drivers}
			versions[key.minor].Items = append(versions[key.minor].Items, items[key])
		}
		items[key].CompatiblePlatforms = sets.List(sets.New(items[key].GetCompatiblePlatforms()...).Insert(image.GetPlatforms()...))
	}
	slices.SortFunc(matrix.Versions, func(a, b *v1.NodeGroupCompatibilityVersion) int {
		order, _ := version.MustParseMajorMinor(b.GetKubernetesVersion()).Compare(a.GetKubernetesVersion())
		return order
	})
	return matrix
}
