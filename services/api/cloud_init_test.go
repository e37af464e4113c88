package api_test

import (
	"fmt"
	"strings"
	"testing"

	"connectrpc.com/connect"
	"github.com/stretchr/testify/assert"

	v1 "github.com/drover-project/drover/pkg/api/v1"
)

func TestUserDataAndJoinDataMustFitTheProvidersLimitTogether(t *testing.T) {
	s := newSite(t)
	cluster := s.options.Clusters["prod"]
	cluster.Traits.MaxCloudInitBytes, cluster.Join.CA = 16<<10, strings.Repeat("c", 3<<10)
	s.options.Clusters["prod"] = cluster
	r := s.replica()
	apply := func(spec *v1.NodeGroupSpec) (any, error) {
		return r.NodeGroups.Apply(t.Context(), &v1.ApplyRequest{NodeGroups: []*v1.NodeGroup{named("web", spec)}})
	}
	s.fails(connect.CodeInvalidArgument, "cloud_init_user_data: together with the join data")(apply(withUserData(smallSpec(1), strings.Repeat("x", 12<<10))))
	r.apply(named("web", withUserData(smallSpec(1), strings.Repeat("x", 6<<10))))

	labelled := smallSpec(1)
	labelled.Template.CloudInitUserData, labelled.Template.Metadata = "<redacted>", &v1.NodeMetadataTemplate{Labels: map[string]string{}}
	for i := range 40 {
		labelled.Template.Metadata.Labels[fmt.Sprintf("key%050d", i)] = strings.Repeat("v", 60)
	}
	s.fails(connect.CodeInvalidArgument, "fewer labels")(apply(labelled))
	labelled.Template.CloudInitUserData = ""
	r.apply(named("web", labelled))
}

func TestAnOversizedSpecIsRefusedBeforeItsJoinDataIsWritten(t *testing.T) {
	s := newSite(t)
	cluster := s.options.Clusters["prod"]
	cluster.Traits.MaxCloudInitBytes = 16 << 10
	s.options.Clusters["prod"] = cluster
	r := s.replica()
	id, large := r.apply(named("web", smallSpec(1))).GetId(), smallSpec(1)
	large.Template.Taints = []*v1.NodeTaint{{Key: strings.Repeat("k", 200<<10)}}

	_, applied := r.NodeGroups.Apply(t.Context(), &v1.ApplyRequest{NodeGroups: []*v1.NodeGroup{named("web", large)}})
	_, updated := r.NodeGroups.Update(t.Context(), &v1.UpdateNodeGroupRequest{Metadata: &v1.ResourceMetadata{Id: id}, Spec: large})
	for _, err := range []error{applied, updated} {
		assert.EqualError(t, err, "invalid_argument: spec: it takes 200 KiB, and the limit is 192; shorten it")
	}
}
