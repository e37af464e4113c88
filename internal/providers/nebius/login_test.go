package nebius_test

import (
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"
	"time"

	"connectrpc.com/connect"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/drover-project/drover/internal/providers/nebius"
	"github.com/drover-project/drover/internal/providers/nebius/nebiustest"
)

func (w *world) refusedLogins() (count int) {
	for _, c := range w.cloud.Calls(getByName) {
		if c.Code == connect.CodeUnauthenticated {
			count++
		}
	}
	return count
}

func TestATokenIsRenewedBeforeItExpires(t *testing.T) {
	w := newWorld(t)
	assert.Empty(t, w.cloud.Calls(exchange), "Open calls nobody")
	w.create(requestFor("node-a"))
	for _, step := range []struct {
		later     time.Duration
		exchanges int
	}{{nebiustest.TokenLife / 2, 1}, {nebiustest.TokenLife * 4 / 10, 2}, {nebiustest.TokenLife * 3, 3}} {
		w.cloud.Advance(step.later)
		w.get("node-a")
		assert.Len(t, w.cloud.Calls(exchange), step.exchanges)
	}
	assert.Zero(t, w.refusedLogins())
}

func TestARefusedTokenIsReplacedOnceForAllCallers(t *testing.T) {
	w := newWorld(t)
	w.create(requestFor("node-a"))
	w.cloud.RevokeTokens()

	var callers errgroup.Group
	for range 16 {
		callers.Go(func() error { return w.tryCreate("node-a") })
	}
	require.NoError(t, callers.Wait())
	assert.NotZero(t, w.refusedLogins())
	assert.Len(t, w.cloud.Calls(exchange), 2)
}

func TestATokenThatExpiresDuringAnOperationIsReplaced(t *testing.T) {
	w := newWorld(t)
	w.cloud.Hold(true)
	ended := make(chan error)
	go func() { ended <- w.tryCreate("node-a") }()
	w.awaitCalls(getOperation, 1)
	w.cloud.Advance(nebiustest.TokenLife)
	w.cloud.Hold(false)
	require.NoError(t, <-ended)
	assert.Len(t, w.cloud.Calls(exchange), 2)
}

func TestATokenOutlastsALoginThatIsDown(t *testing.T) {
	w := newWorld(t)
	w.create(requestFor("node-a"))
	w.cloud.BreakLogin(true)
	w.cloud.Advance(nebiustest.TokenLife * 9 / 10)
	w.get("node-a")
	w.get("node-a")
	assert.Len(t, w.cloud.Calls(exchange), 2)

	w.cloud.Advance(nebiustest.TokenLife / 10)
	_, err := w.Get(t.Context(), "node-a")
	requireClass(t, nil, err)
	assert.ErrorContains(t, err, "status 503 temporarily_unavailable")

	w.cloud.BreakLogin(false)
	w.get("node-a")
}

func TestARotatedKeyNeedsNoRestart(t *testing.T) {
	w := newWorld(t)
	w.create(requestFor("node-a"))
	next := w.cloud.NewKey(t)
	w.cloud.RevokeTokens()
	err := w.tryCreate("node-b")
	requireClass(t, nil, err)
	assert.ErrorContains(t, err, w.key.ID+" is one of the account's keys")

	require.NoError(t, os.Rename(next.CredentialsFile, w.key.CredentialsFile))
	w.get("node-a")
}

func TestTheCredentialsMayComeInParts(t *testing.T) {
	w := newWorld(t)
	w.settings.CredentialsFile = ""
	w.settings.ServiceAccountId, w.settings.PublicKeyId, w.settings.PrivateKeyFile = nebiustest.Account, w.key.ID, w.key.PrivateKeyFile
	require.NoError(t, w.reopen().Check(t.Context()))

	w.settings.ServiceAccountId = "serviceaccount-other"
	require.ErrorContains(t, w.reopen().Check(t.Context()), "invalid_grant")

	w.settings.PrivateKeyFile = w.key.CredentialsFile
	_, err := nebius.Open(w.settings, nil)
	require.ErrorContains(t, err, "is no RSA private key in PEM")
}

func TestACredentialsFileIsReadAsSavedOrRefusedWithTheCause(t *testing.T) {
	w := newWorld(t)
	data, err := os.ReadFile(w.key.CredentialsFile)
	require.NoError(t, err)
	clean := string(data)
	save := func(text string) { require.NoError(t, os.WriteFile(w.key.CredentialsFile, []byte(text), 0o600)) }

	save("\uFEFF" + strings.ReplaceAll(clean, "\n", "\r\n"))
	require.NoError(t, w.reopen().Check(t.Context()))

	for text, cause := range map[string]string{
		clean[:200]: "is no JSON object",
		"{}":        "has no subject-credentials",
		strings.Replace(clean, "RS256", "ES256", 1):        "has an alg other than RS256",
		strings.Replace(clean, nebiustest.Account, "x", 1): "names different accounts",
		strings.Replace(clean, "BEGIN", "", 1):             "has no RSA key",
	} {
		save(text)
		_, err := nebius.Open(w.settings, nil)
		require.ErrorContains(t, err, w.key.CredentialsFile+" "+cause)
		assert.NotContains(t, err.Error(), "MII")
	}
}

func TestAWrongTokenURLIsNoMissingMachineAndIsNotFollowed(t *testing.T) {
	w := newWorld(t)
	for _, handler := range []http.Handler{http.NotFoundHandler(), http.RedirectHandler(w.cloud.TokenURL, http.StatusTemporaryRedirect)} {
		wrong := httptest.NewServer(handler)
		t.Cleanup(wrong.Close)
		w.settings.TokenUrl = wrong.URL
		_, err := w.reopen().Get(t.Context(), "node-a")
		requireClass(t, nil, err)
		assert.ErrorContains(t, err, "check token_url")
	}
	assert.Empty(t, w.cloud.Calls(exchange))
}

func TestAnErrorDoesNotRepeatTheAccessToken(t *testing.T) {
	w := newWorld(t)
	// Another server refuses the first one's tokens, and quotes them.
	w.settings.Endpoint = nebiustest.Start(t, nebiustest.Options{}).URL
	err := w.reopen().Check(t.Context())
	require.ErrorContains(t, err, "unauthenticated")
	assert.NotContains(t, err.Error(), "access-")
}
