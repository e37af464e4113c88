package group

import (
	"hash/crc32"
	"slices"

	v1 "github.com/drover-project/drover/pkg/api/v1"
)

// Tombstone returns the little that has to be remembered of a deleted group: enough to keep its id from being used again, to
// fold its strays, and to clean up after it. The rest is in its history.
func (g *Group) Tombstone() *Group {
	spec := &v1.NodeGroupSpec{Project: g.Spec.GetProject(), ShareSettings: g.Spec.GetShareSettings()}
	revision, hashes := g.Current().Number, slices.Clip(g.OperationHashes)
	for _, op := range g.Operations {
		hashes = append(hashes, crc32.ChecksumIEEE([]byte(op.GetId())))
	}
	return &Group{
		ID: g.ID, Cluster: g.Cluster, Name: g.Name, NodePrefix: g.NodePrefix, ClusterUID: g.ClusterUID,
		Version: g.Version, LastCommitID: g.LastCommitID, LastCommitAt: g.LastCommitAt,
		Spec: spec, Strategy: StrategyOf(spec), Metadata: &Metadata{},
		Revisions: []Revision{{Revision: &v1.Revision{Number: revision}}}, RunningRevision: revision,
		Deletion: g.Deletion, Deleted: true, Strays: g.Strays, OperationHashes: hashes,
		Adoption: Adoption{Names: g.Adoption.Names, AwaitingOwner: g.Adoption.AwaitingOwner},
	}
}

// MayHaveHad reports whether this is the tombstone of a group that probably had the operation.
func (g *Group) MayHaveHad(operationID string) bool {
	return slices.Contains(g.OperationHashes, crc32.ChecksumIEEE([]byte(operationID)))
}
