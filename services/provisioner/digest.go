package provisioner

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"

	"google.golang.org/protobuf/proto"

	"github.com/drover-project/drover/internal/group"
	"github.com/drover-project/drover/internal/store/secrets"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

// digestsOf returns the digest that the machines of a narrowed revision get, and then those that they got under earlier keys.
func (p *provisioner) digestsOf(groupID string, revision *v1.Revision, userData string) (digests []string) {
	template := proto.CloneOf(revision.GetResolved())
	template.CloudInitUserData = ""
	encoded, _ := proto.MarshalOptions{Deterministic: true}.Marshal(template)
	hashes := [][]byte{nil}
	if userData != "" {
		hashes = p.Secrets.Hashes(userData)
	}
	for _, hash := range hashes {
		sum := sha256.Sum256(fmt.Appendf(nil, "%q %q %q %x %x", groupID, revision.GetZone(), group.ImageVersion(revision.GetImage()), encoded, hash))
		digests = append(digests, fmt.Sprintf("%.10x", sum))
	}
	return digests
}

// origin is a revision and an offering that a machine may have been made from.
type origin struct {
	revision *v1.Revision
	offering group.Offering
}

// originsByDigest returns the origins that have each digest, the latest last.
func (p *provisioner) originsByDigest(ctx context.Context, g *group.Group) (map[string][]origin, error) {
	origins := map[string][]origin{}
	for _, revision := range g.Revisions {
		userData, err := p.userDataOf(ctx, g.ID, revision.Revision)
		if errors.Is(err, secrets.ErrNoKey) || errors.Is(err, secrets.ErrMissing) {
			continue
		}
		if err != nil {
			return nil, err
		}
		for _, o := range group.Offerings(revision.Revision) {
			for _, digest := range p.digestsOf(g.ID, group.Narrow(revision.Revision, o), userData) {
				origins[digest] = append(origins[digest], origin{revision.Revision, o})
			}
		}
	}
	return origins, nil
}
