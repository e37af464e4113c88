package provisioner

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/drover-project/drover/internal/config/protofile"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

// Nodes carry their digests for as long as they live, and protobuf does not promise to encode alike in every release.
// If this fails, digestsOf has to go on returning the old digest too.
func TestARevisionKeepsItsDigestFromReleaseToRelease(t *testing.T) {
	documents, err := protofile.Read[*v1.Revision]("revision", strings.NewReader(`
zone: north
image: {kubernetes_version: 1.34.3, infra_version: 2}
resolved:
  metadata: {labels: {b: "2", a: "1"}}
  resources: {platform: cpu-d3, preset: 4vcpu-16gb}
  boot_disk: {size_gibibytes: 64, block_size_bytes: 4096, type: NETWORK_SSD}
  filesystems: [{mount_tag: data, attach_mode: READ_ONLY, existing_filesystem: {id: shared}}]
  os: ubuntu24.04
  preemptible: {}
  max_pods: 100
`))
	require.NoError(t, err)

	require.Equal(t, []string{"ee1867e4c32088388fb5"}, (&provisioner{}).digestsOf("web", documents[0].Message, ""))
}
