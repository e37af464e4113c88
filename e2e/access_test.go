package e2e_test

import (
	"context"
	"crypto/rand"
	"crypto/tls"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"

	"connectrpc.com/connect"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/drover-project/drover/e2e/testbed"
	v1 "github.com/drover-project/drover/pkg/api/v1"
	"github.com/drover-project/drover/pkg/api/v1/droverv1connect"
)

// configFile returns a configuration with one cluster and these further lines.
func configFile(t *testing.T, kubeconfig string, lines ...string) string {
	t.Helper()
	return (&user{t: t}).file(fmt.Sprintf("installation: test\nclusters: [{name: %s, kubeconfig: %q, provider: {sim: {state_dir: sim}}}]\n%s\n",
		clusterName, kubeconfig, strings.Join(lines, "\n")))
}

// startAPI returns an api on its own. Its Redis is away.
func startAPI(t *testing.T, nats *testbed.Server) *replica {
	t.Helper()
	api := startReplica(t, "serve", "api", "--config", apiConfig(t, nats))
	api.await("/readyz")
	return api
}

func apiConfig(t *testing.T, nats *testbed.Server, lines ...string) string {
	t.Helper()
	stores := fmt.Sprintf("nats: {url: %q}\nredis: {url: %q}", nats.URL, testbed.NewRedis(t).URL)
	return configFile(t, testbed.SharedControlPlane(t).Kubeconfig, append(lines, stores)...)
}

func smallGroup(name string) *v1.CreateNodeGroupRequest {
	return &v1.CreateNodeGroupRequest{Metadata: &v1.ResourceMetadata{Name: name}, Spec: &v1.NodeGroupSpec{
		Size:     &v1.NodeGroupSpec_FixedNodeCount{},
		Template: &v1.NodeTemplate{Resources: &v1.ResourcesSpec{Platform: "cpu-d3", Size: &v1.ResourcesSpec_Preset{Preset: "4vcpu-16gb"}}},
	}}
}

func TestTokensAndTLSWorkAsTheManualSays(t *testing.T) {
	t.Parallel()
	tokens, authority := filepath.Join(t.TempDir(), "tokens.yaml"), testbed.NewAuthority(t)
	alice, pair := newToken(t, tokens, "alice", "operator", "dev"), authority.Issue("first")
	dev := startReplica(t, "dev", "--boot-time=0s", "--data-dir", t.TempDir(), "--log-level=debug",
		"--tokens-file", tokens, "--tls-cert", pair.CertFile, "--tls-key", pair.KeyFile)
	url := "https://" + dev.address
	awaitTrue(t, "the api", func() bool { return strings.Contains(dev.Output(), "running at "+url) })
	bob, carol := newToken(t, tokens, "bob", "viewer", "*"), newToken(t, tokens, "carol", "operator", "prod")
	assert.Regexp(t, `alice +operator +dev\nbob +viewer +\*\ncarol +operator +prod$`, administer(t, "token", "list", "--file", tokens))

	stranger := &user{t: t, server: url, group: "web"}
	stranger.with("DROVER_TOKEN="+alice).refused("--ca-file", "get")
	stranger.refused("token is missing", "get", "--ca-file", authority.File)
	trusting := stranger.with("DROVER_CA_FILE=" + authority.File)
	operator := trusting.with("DROVER_TOKEN=" + alice)
	operator.converge(groupSpec{nodes: 1})
	assert.Contains(t, operator.onlyEvent("NodeGroupCreated").GetAuthor(), "alice")
	assert.Contains(t, stranger.run("get", "--token-file", stranger.file(bob+"\n"), "--ca-file", authority.File), "web")
	trusting.with("DROVER_TOKEN="+bob).refused("needs an operator's", "scale", "web", "2")
	trusting.with("DROVER_TOKEN="+carol).refused("not for that cluster", "get")
	status, _ := dev.probe("/readyz")
	assert.Equal(t, http.StatusBadRequest, status, "a health route in the clear")

	secure := &http.Client{Transport: &http.Transport{TLSClientConfig: authority.ClientConfig(), ForceAttemptHTTP2: true}}
	ready, err := secure.Get(url + "/readyz")
	require.NoError(t, err)
	require.NoError(t, ready.Body.Close())
	assert.Equal(t, []int{http.StatusOK, 2}, []int{ready.StatusCode, ready.ProtoMajor})
	ctx, call := connect.NewClientContext(t.Context())
	call.RequestHeader().Set("Authorization", "Bearer "+bob)
	watch, err := droverv1connect.NewNodeGroupServiceClient(secure, url, connect.WithGRPC()).Watch(ctx, &v1.WatchRequest{})
	require.NoError(t, err)
	require.True(t, watch.Receive(), watch.Err())

	served := func() string {
		conn, err := tls.Dial("tcp", dev.address, authority.ClientConfig())
		require.NoError(t, err)
		defer conn.Close()
		return conn.ConnectionState().PeerCertificates[0].Subject.CommonName
	}
	renewed := authority.Issue("second")
	require.NoError(t, os.Rename(renewed.CertFile, pair.CertFile))
	assert.Equal(t, "first", served(), "while the key is still the old one")
	require.NoError(t, os.Rename(renewed.KeyFile, pair.KeyFile))
	assert.Equal(t, "second", served())

	administer(t, "token", "revoke", "bob", "--file", tokens)
	trusting.with("DROVER_TOKEN="+bob).refused("revoked", "get")
	for watch.Receive() {
		assert.Equal(t, "web", watch.Msg().GetNodeGroup().GetMetadata().GetName())
	}
	assert.Equal(t, connect.CodeUnauthenticated, connect.CodeOf(watch.Err()))
	operator.run("scale", "web", "2")
	assert.Zero(t, dev.Terminate(t))
	assert.NotContains(t, dev.Output(), "drover_")
}

func TestAServerThatWouldBeOpenOrInTheClearByMistakeDoesNotStart(t *testing.T) {
	t.Parallel()
	// The port is out of range, so that nothing listens even if the refusal is missing.
	const beyondLoopback = "0.0.0.0:65536"
	serve := func(lines ...string) []string {
		return []string{"serve", "api", "--config", apiConfig(t, testbed.NewNATS(t), lines...)}
	}
	for _, c := range []struct {
		want string
		args []string
	}{
		{"--insecure-no-auth", []string{"dev"}},
		{"--insecure-no-auth", serve()},
		{"--tokens-file is empty", []string{"dev", "--tokens-file="}},
		{"--tls-cert is empty", []string{"dev", "--tls-cert=", "--tls-key="}},
		{"api.tokens_file: it is empty", serve("api:", "  tokens_file:")},
		{"api.tls: it is empty", serve("api:", "  tls:")},
		{"`drover token create`", serve("api: {tokens_file: missing.yaml}")},
	} {
		r := runToEnd(t, droverCommand(t, append(c.args, "--listen", beyondLoopback)...))
		assert.Equal(t, 1, r.exitCode, c.args)
		assert.Contains(t, r.stderr, c.want)
	}
}

func TestNATSAndRedisTakeTLSAndCredentialsAndAWrongOneIsNamed(t *testing.T) {
	t.Parallel()
	authority, foreign, files := testbed.NewAuthority(t), testbed.NewAuthority(t), &user{t: t}
	right, wrong := "r"+rand.Text(), "w"+rand.Text()
	account, creds := testbed.NewNATSAccount(t)
	_, foreignCreds := testbed.NewNATSAccount(t)
	byPassword := testbed.StartSecuredNATS(t, authority, fmt.Sprintf("authorization {user: drover, password: %q}", right))
	byToken := testbed.StartSecuredNATS(t, authority, fmt.Sprintf("authorization {token: %q}", right))
	byCreds := testbed.StartSecuredNATS(t, authority, account)
	redis := testbed.StartSecuredRedis(t, authority, "drover", right)

	tlsOf := func(trusted, issuer *testbed.Authority) string {
		pair := issuer.Issue("drover")
		return fmt.Sprintf("tls: {ca_file: %q, cert_file: %q, key_file: %q}", trusted.File, pair.CertFile, pair.KeyFile)
	}
	good, distrustful, untrusted := tlsOf(authority, authority), tlsOf(foreign, authority), tlsOf(authority, foreign)
	noCertificate := fmt.Sprintf("tls: {ca_file: %q}", authority.File)
	store := func(url string, settings ...string) string {
		return fmt.Sprintf("{url: %q, %s}", url, strings.Join(settings, ", "))
	}
	secret := func(field, text string) string { return fmt.Sprintf("%s: %q", field, files.file(text+"\n")) }
	goodNATS, goodRedis := store(byToken.URL, good, secret("token_file", right)), store(redis.URL, good, secret("password_file", right))
	inURL := func(password string) string {
		return strings.Replace(byPassword.URL, "//", "//drover:"+password+"@", 1)
	}
	secrets := append(regexp.MustCompile(`\w[\w.-]{50,}`).FindAllString(creds+foreignCreds, -1), right, wrong)
	require.Len(t, secrets, 6, "each .creds has a JWT and a seed")

	for name, c := range map[string]struct{ nats, redis, reason string }{
		"a token":                         {goodNATS, goodRedis, ""},
		"a password":                      {store(byPassword.URL, good, "user: drover", secret("password_file", right)), goodRedis, ""},
		"a password that Notepad saved":   {store(byPassword.URL, good, "user: drover", secret("password_file", "\ufeff"+right+"\r")), goodRedis, ""},
		"a password in the URL":           {store(inURL(right), good), goodRedis, ""},
		"creds":                           {store(byCreds.URL, good, secret("credentials_file", creds)), goodRedis, ""},
		"a wrong token":                   {store(byToken.URL, good, secret("token_file", wrong)), goodRedis, "(?i)authorization violation"},
		"a wrong password":                {store(byPassword.URL, good, "user: drover", secret("password_file", wrong)), goodRedis, "(?i)authorization violation"},
		"a wrong password in the URL":     {store(inURL(wrong), good), goodRedis, "(?i)authorization violation"},
		"foreign creds":                   {store(byCreds.URL, good, secret("credentials_file", foreignCreds)), goodRedis, "(?i)authorization violation"},
		"no login":                        {store(byToken.URL, good), goodRedis, "(?i)authorization violation"},
		"NATS of another authority":       {store(byToken.URL, distrustful), goodRedis, "unknown authority"},
		"no certificate for NATS":         {store(byToken.URL, noCertificate), goodRedis, "tls.*certificate"},
		"a foreign certificate for NATS":  {store(byToken.URL, untrusted), goodRedis, "tls.*certificate"},
		"a NATS without TLS":              {store(testbed.StartNATS(t).URL, good), goodRedis, "secure connection not available"},
		"a wrong password for Redis":      {goodNATS, store(redis.URL, good, secret("password_file", wrong)), "WRONGPASS"},
		"no password for Redis":           {goodNATS, store(redis.URL, good), "NOAUTH"},
		"Redis of another authority":      {goodNATS, store(redis.URL, distrustful), "unknown authority"},
		"a foreign certificate for Redis": {goodNATS, store(redis.URL, untrusted), "tls.*certificate"},
	} {
		t.Run(name, func(t *testing.T) {
			service := startReplica(t, "serve", "status-aggregator", "--log-level=debug", "--config", configFile(t, "unused", "nats: "+c.nats, "redis: "+c.redis))
			var readiness string
			testbed.Await(t, "the reason", func(context.Context) error {
				var status int
				status, readiness = service.probe("/readyz")
				says := regexp.MustCompile(c.reason).MatchString
				if status == http.StatusOK && c.reason == "" || status == http.StatusServiceUnavailable && c.reason != "" && says(readiness) && says(service.Output()) {
					return nil
				}
				return fmt.Errorf("status %d: %s", status, readiness)
			}, service.Process)
			assert.Zero(t, service.Terminate(t))
			for _, text := range secrets {
				assert.NotContains(t, readiness+service.Output(), text)
			}
		})
	}
}

func TestTwentyCreatesOfOneNameThroughTwoProcessesMakeOneGroup(t *testing.T) {
	t.Parallel()
	nats := testbed.StartNATS(t)
	apis := []*replica{startAPI(t, nats), startAPI(t, nats)}
	const rounds = 5
	for round := range rounds {
		var (
			name, start = fmt.Sprint("web-", round), make(chan struct{})
			errs        [20]error
			creators    sync.WaitGroup
		)
		for i := range errs {
			creators.Go(func() {
				request := smallGroup(name)
				request.Spec.Description = fmt.Sprint(i)
				<-start
				_, errs[i] = droverv1connect.NewNodeGroupServiceClient(http.DefaultClient, apis[i%2].url()).Create(t.Context(), request)
			})
		}
		close(start)
		creators.Wait()

		var winners []string
		for i, err := range errs {
			if err == nil {
				winners = append(winners, fmt.Sprint(i))
			} else {
				assert.Equal(t, connect.CodeAlreadyExists, connect.CodeOf(err), err)
			}
		}
		require.Len(t, winners, 1)
		for _, api := range apis {
			u, list := &user{t: t, server: api.url(), group: name}, &v1.ListNodeGroupsResponse{}
			u.read(list, "get")
			require.Len(t, list.GetItems(), round+1)
			assert.Equal(t, winners[0], list.GetItems()[round].GetSpec().GetDescription())
			u.onlyEvent("NodeGroupCreated")
		}
	}
}
