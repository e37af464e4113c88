package nebius

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"strings"
	"sync"

	"github.com/nebius/gosdk/auth"
	iamv1 "github.com/nebius/gosdk/proto/nebius/iam/v1"

	configv1 "github.com/drover-project/drover/internal/gen/config/v1"
)

// login is the SDK's cache of an access token, which renews it in the background.
type login struct {
	*auth.CachedServiceTokener

	// lifetime ends at close.
	lifetime context.Context
	stop     context.CancelFunc
	renewing sync.WaitGroup
}

func startLogin(source auth.BearerTokener) *login {
	l := &login{CachedServiceTokener: auth.NewCachedTokener(source, auth.WithLogger(sdkLogger()))}
	l.lifetime, l.stop = context.WithCancel(context.Background())
	l.renewing.Go(func() { _ = l.Run(l.lifetime) })
	return l
}

func (l *login) close() {
	l.stop()
	l.renewing.Wait()
}

// BearerToken lets a caller give up alone. All callers share one exchange, which the SDK would run in the first one's context.
func (l *login) BearerToken(ctx context.Context) (auth.BearerToken, error) {
	var (
		token auth.BearerToken
		err   error
		done  = make(chan struct{})
	)
	go func() {
		defer close(done)
		token, err = l.CachedServiceTokener.BearerToken(l.lifetime)
	}()
	select {
	case <-ctx.Done():
		return auth.BearerToken{}, ctx.Err()
	case <-done:
		return token, err
	}
}

// tokenSource returns the login that the settings choose. It fails if that login's file can't be used now.
func tokenSource(settings *configv1.NebiusProvider, tokens iamv1.TokenExchangeServiceClient) (auth.BearerTokener, error) {
	switch {
	case settings.GetMetadataUrl() != "":
		// No proxy, because the answer depends on who asks.
		client := &http.Client{Transport: &http.Transport{DisableKeepAlives: true}, Timeout: tryTimeout, CheckRedirect: noRedirects}
		source, err := auth.NewIMDSTokenizer(strings.TrimSuffix(settings.GetMetadataUrl(), "/")+"/v1/iam/sa/token", auth.WithHTTPClient(client))
		return advised{source, "check metadata_url, and that Drover runs on a Nebius instance that has a service account"}, err
	case settings.GetFederatedTokenFile() != "":
		file := federatedTokenFile(settings.GetFederatedTokenFile())
		_, err := file.GetFederatedCredentials()
		source := auth.NewExchangeableBearerTokener(auth.NewFederatedCredentialsTokenRequester(settings.GetServiceAccountId(), file), tokens)
		return advised{source, "check that " + settings.GetServiceAccountId() + " has federated credentials for the issuer and the subject of " + string(file)}, err
	default:
		key := keyFile{settings}
		_, err := key.ServiceAccount(context.Background())
		source := auth.NewExchangeableBearerTokener(auth.NewServiceAccountExchangeTokenRequester(key), tokens)
		return advised{source, "check this host's clock, and that " + key.path() + " holds one of the account's keys"}, err
	}
}

// advised adds the way out to a login's errors.
type advised struct {
	auth.BearerTokener

	advice string
}

func (a advised) BearerToken(ctx context.Context) (auth.BearerToken, error) {
	token, err := a.BearerTokener.BearerToken(ctx)
	if err == nil && token.Empty() {
		err = errors.New("the answer has no token")
	}
	if err != nil {
		return auth.BearerToken{}, fmt.Errorf("log in to Nebius: %.500s; %s", err.Error(), a.advice)
	}
	return token, nil
}

// HandleError has a call whose token was refused log in once more.
func (advised) HandleError(context.Context, auth.BearerToken, error) error { return nil }

// noRedirects keeps secrets from following a redirect.
func noRedirects(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }

// sdkLogger passes on only errors, such as a failed renewal. Below that, the SDK reports routine work.
func sdkLogger() *slog.Logger {
	return slog.New(errorsOnly{slog.With("provider", Traits.Name).Handler()})
}

type errorsOnly struct{ slog.Handler }

func (h errorsOnly) Enabled(ctx context.Context, level slog.Level) bool {
	return level >= slog.LevelError && h.Handler.Enabled(ctx, level)
}
