package api_test

import (
	"testing"

	"connectrpc.com/connect"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/drover-project/drover/internal/store/secrets"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

func withUserData(spec *v1.NodeGroupSpec, comment string) *v1.NodeGroupSpec {
	spec.Template.CloudInitUserData = "#cloud-config\nssh_authorized_keys:\n- ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIOMqqnkVzrm0SdG6UOoqKLsabgH5C9okWi0dh2l9GKJl " + comment + "\n"
	return spec
}

func (r *replica) userData() string {
	return r.get("web").GetSpec().GetTemplate().GetCloudInitUserData()
}

func TestUserDataKeepsItsRevisionWhileItsTextDoes(t *testing.T) {
	s := newSite(t)
	owner, reader := s.token("owner", operator, "*"), s.token("reader", viewer, "*")
	r := s.replica().as(owner)
	for _, step := range []struct {
		comment  string
		revision int64
	}{{"one", 1}, {"one", 1}, {"two", 2}, {"one", 1}} {
		r.apply(named("web", withUserData(smallSpec(1), step.comment)))
		assert.Equal(t, step.revision, r.get("web").GetStatus().GetRevision())
		assert.Contains(t, r.userData(), step.comment)
	}

	redacted := r.as(reader).get("web")
	assert.Equal(t, "<redacted>", redacted.GetSpec().GetTemplate().GetCloudInitUserData())
	assert.Equal(t, v1.ApplyResult_UNCHANGED, r.apply(redacted).GetOutcome())
	s.fails(connect.CodeInvalidArgument, "it has none")(r.NodeGroups.Create(t.Context(),
		&v1.CreateNodeGroupRequest{Metadata: &v1.ResourceMetadata{Name: "copy"}, Spec: redacted.GetSpec()}))
}

func TestRotatingTheKeyReplacesNoNode(t *testing.T) {
	s := newSite(t)
	old, next := s.newKey(), s.newKey()
	declared := named("web", withUserData(smallSpec(1), "one"))
	s.useKeys(old)
	s.replica().apply(declared)

	s.useKeys(next)
	lacking := s.replica()
	assert.Equal(t, "<redacted>", lacking.userData())
	s.fails(connect.CodeFailedPrecondition, "secrets.key_files")(lacking.NodeGroups.Apply(t.Context(), &v1.ApplyRequest{NodeGroups: []*v1.NodeGroup{declared}}))
	_, _, err := secrets.Rotate(t.Context(), s.js, []secrets.Key{next})
	require.ErrorIs(t, err, secrets.ErrNoKey)

	for _, want := range []int{1, 0} {
		rotated, total, err := secrets.Rotate(t.Context(), s.js, []secrets.Key{next, old})
		require.NoError(t, err)
		assert.Equal(t, []int{want, 1}, []int{rotated, total})
	}
	assert.Contains(t, lacking.userData(), "one")
	assert.Equal(t, v1.ApplyResult_UNCHANGED, lacking.apply(declared).GetOutcome())
}

func TestWithoutAKeyUserDataIsRefused(t *testing.T) {
	s := newSite(t)
	s.useKeys()
	request := creation("web")
	withUserData(request.GetSpec(), "one")
	s.fails(connect.CodeInvalidArgument, "secrets.key_files")(s.replica().NodeGroups.Create(t.Context(), request))
}
