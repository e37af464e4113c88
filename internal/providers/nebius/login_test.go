package nebius_test

import (
	"context"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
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

// logins change the settings to each way of logging in.
var logins = map[string]func(*world){
	"a key":           func(*world) {},
	"a key over HTTP": func(w *world) { w.settings.TokenUrl = w.cloud.TokenURL },
	"federation":      (*world).federate,
	"federation over HTTP": func(w *world) {
		w.federate()
		w.settings.TokenUrl = w.cloud.TokenURL
	},
	"the instance's account": func(w *world) { w.settings.CredentialsFile, w.settings.MetadataUrl = "", w.cloud.URL },
}

func (w *world) federate() {
	w.settings.CredentialsFile, w.settings.ServiceAccountId = "", nebiustest.Account
	w.settings.FederatedTokenFile = filepath.Join(w.t.TempDir(), "token")
	w.cloud.NewFederatedToken(w.t, w.settings.GetFederatedTokenFile())
}

func forEachLogin(t *testing.T, test func(*testing.T, *world)) {
	for name, choose := range logins {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t)
			choose(w)
			w.reopen()
			test(t, w)
		})
	}
}

func TestATokenIsRenewedBeforeItExpires(t *testing.T) {
	forEachLogin(t, func(t *testing.T, w *world) {
		assert.Empty(t, w.cloud.Calls(exchange), "Open calls nobody")
		w.cloud.StateTokenLife(time.Second)
		w.create(requestFor("node-a"))
		w.cloud.Advance(nebiustest.TokenLife * 9 / 10)
		// By the second exchange from now, the provider has the token of the first.
		w.awaitCalls(exchange, 2)
		w.cloud.Advance(nebiustest.TokenLife * 2 / 10)
		w.get("node-a")
		assert.Zero(t, w.refusedLogins())
	})
}

func TestATokenServesEveryCallUntilItIsRefused(t *testing.T) {
	forEachLogin(t, func(t *testing.T, w *world) {
		w.create(requestFor("node-a"))
		assert.Len(t, w.cloud.Calls(exchange), 1)
		w.cloud.RevokeTokens()
		w.get("node-a")
		w.get("node-a")
		assert.Len(t, w.cloud.Calls(exchange), 2)
	})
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
	forEachLogin(t, func(t *testing.T, w *world) {
		w.cloud.StateTokenLife(time.Second)
		w.create(requestFor("node-a"))
		w.cloud.BreakLogin(true)
		w.awaitCalls(exchange, 1)
		w.get("node-a")

		w.cloud.Advance(nebiustest.TokenLife)
		_, err := w.Get(t.Context(), "node-a")
		requireClass(t, nil, err)
		assert.ErrorContains(t, err, "temporarily_unavailable")

		w.cloud.BreakLogin(false)
		w.get("node-a")
	})
}

func TestACallerThatGivesUpOnALoginFailsNoOther(t *testing.T) {
	w := newWorld(t)
	target, err := url.Parse(w.cloud.URL)
	require.NoError(t, err)
	arrived, proceed := make(chan struct{}, 2), make(chan struct{})
	slow := httptest.NewServer(http.HandlerFunc(func(answer http.ResponseWriter, request *http.Request) {
		arrived <- struct{}{}
		<-proceed
		httputil.NewSingleHostReverseProxy(target).ServeHTTP(answer, request)
	}))
	t.Cleanup(slow.Close)
	w.settings.TokenUrl = strings.Replace(w.cloud.TokenURL, w.cloud.URL, slow.URL, 1)
	w.reopen()

	ctx, giveUp := context.WithCancel(t.Context())
	first := make(chan error)
	go func() { first <- w.Delete(ctx, "node-a") }()
	<-arrived
	giveUp()
	assert.ErrorIs(t, <-first, context.Canceled)

	close(proceed)
	w.create(requestFor("node-a"))
	assert.Empty(t, arrived, "the first exchange went on")
}

func TestAFederatedTokenIsReadAtEachLoginAndNeverQuoted(t *testing.T) {
	w := newWorld(t)
	w.federate()
	w.reopen()
	w.create(requestFor("node-a"))
	w.cloud.NewFederatedToken(t, w.settings.GetFederatedTokenFile())
	w.cloud.RevokeTokens()
	w.get("node-a")

	w.cloud.NewFederatedToken(t, filepath.Join(t.TempDir(), "another"))
	w.cloud.RevokeTokens()
	_, err := w.Get(t.Context(), "node-a")
	requireClass(t, nil, err)
	assert.ErrorContains(t, err, nebiustest.Account+" has federated credentials")
	assert.NotContains(t, err.Error(), ".signature")

	w.settings.FederatedTokenFile = w.key.PrivateKeyFile
	_, err = nebius.Open(w.settings, nil)
	require.ErrorContains(t, err, w.key.PrivateKeyFile+" holds no JSON Web Token")
}

func TestAMetadataServiceWithoutATokenIsNamedAndNotFollowed(t *testing.T) {
	w := newWorld(t)
	empty := http.HandlerFunc(func(answer http.ResponseWriter, _ *http.Request) { _, _ = answer.Write([]byte("{}")) })
	for _, handler := range []http.Handler{empty, http.NotFoundHandler(), http.RedirectHandler(w.cloud.URL+"/v1/iam/sa/token", http.StatusTemporaryRedirect)} {
		wrong := httptest.NewServer(handler)
		t.Cleanup(wrong.Close)
		w.settings.CredentialsFile, w.settings.MetadataUrl = "", wrong.URL
		_, err := w.reopen().Get(t.Context(), "node-a")
		requireClass(t, nil, err)
		assert.ErrorContains(t, err, "check metadata_url")
	}
	assert.Empty(t, w.cloud.Calls(exchange))
}

func TestARotatedKeyNeedsNoRestart(t *testing.T) {
	w := newWorld(t)
	w.create(requestFor("node-a"))
	next := w.cloud.NewKey(t)
	w.cloud.RevokeTokens()
	err := w.tryCreate("node-b")
	requireClass(t, nil, err)
	assert.ErrorContains(t, err, w.key.CredentialsFile+" holds one of the account's keys")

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
	w.settings.Endpoint, w.settings.TokenUrl = nebiustest.Start(t, nebiustest.Options{}).URL, w.cloud.TokenURL
	err := w.reopen().Check(t.Context())
	require.ErrorContains(t, err, "Unauthenticated")
	assert.NotContains(t, err.Error(), "access-")
}

func TestTheSDKLogsAFailedRenewalAndNoSecret(t *testing.T) {
	path := filepath.Join(t.TempDir(), "log")
	file, err := os.Create(path)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, file.Close()) })
	defer slog.SetDefault(slog.Default())
	slog.SetDefault(slog.New(slog.NewTextHandler(file, &slog.HandlerOptions{Level: slog.LevelDebug})))
	logged := func() string {
		text, _ := os.ReadFile(path)
		return string(text)
	}

	w := newWorld(t)
	w.cloud.StateTokenLife(time.Second)
	w.create(requestFor("node-a"))
	w.cloud.RevokeTokens()
	w.get("node-a")
	w.cloud.NewKey(t)
	require.Eventually(t, func() bool { return strings.Contains(logged(), "invalid_grant") }, time.Minute, 10*time.Millisecond)
	// A JWT starts with eyJ.
	assert.NotRegexp(t, "access-|eyJ|"+joinToken+"|level=(DEBUG|INFO)", logged())
}
