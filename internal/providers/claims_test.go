package providers

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/drover-project/drover/internal/providers/claimstore"
	"github.com/drover-project/drover/internal/testing/natstest"
)

func TestEachProvidersClaimsReturnToItsOwnStream(t *testing.T) {
	added := &claimstore.Stream{Name: "ADDED", Subjects: "added.*", InBackup: true}
	Kinds["added"] = Kind{stream: added}
	t.Cleanup(func() { delete(Kinds, "added") })
	before, after := natstest.Start(t, 1).Connect(), natstest.Start(t, 1).Connect()
	for _, provider := range []string{"added", "libvirt", "ssh"} {
		_, err := claimstore.New(before, Kinds[provider].stream, 1).Write(t.Context(), "one", []byte(provider), 0)
		require.NoError(t, err)
	}

	var names []string
	require.NoError(t, ExportClaims(t.Context(), before, func(name string, data []byte) error {
		names = append(names, name)
		return ImportClaims(t.Context(), after, 1, name, data)
	}))

	assert.Equal(t, []string{"added/one", "one"}, names)
	for provider, want := range map[string]string{"added": "added", "libvirt": "", "ssh": "ssh"} {
		value, _, err := claimstore.New(after, Kinds[provider].stream, 1).Read(t.Context(), "one")
		require.NoError(t, err)
		assert.Equal(t, want, string(value))
	}
	assert.ErrorContains(t, ImportClaims(t.Context(), after, 1, "unknown/one", nil), "use a newer release")
}
