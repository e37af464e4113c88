package nebius

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/url"
	"strings"
	"time"

	"golang.org/x/sync/semaphore"

	configv1 "github.com/drover-project/drover/internal/gen/config/v1"
)

const (
	maxGrantBytes = 1 << 20
	// renewalBackoff is the wait after a failed renewal, so that calls don't queue behind a token service that is down.
	renewalBackoff = time.Minute
)

// login keeps an access token fresh. Its errors never have the type failure, so they are not mistaken for Compute's.
type login struct {
	settings *configv1.NebiusProvider
	client   *http.Client
	now      func() time.Time

	// lock guards the rest. Unlike a mutex, it lets a caller give up.
	lock               *semaphore.Weighted
	current            string
	renewAt, expiresAt time.Time
}

func newLogin(settings *configv1.NebiusProvider) *login {
	client := &http.Client{Transport: &http.Transport{Proxy: http.ProxyFromEnvironment}, Timeout: tryTimeout, CheckRedirect: noRedirects}
	return &login{settings: settings, client: client, now: time.Now, lock: semaphore.NewWeighted(1)}
}

// token returns an access token. Refused is one that Compute has turned down, or empty.
func (l *login) token(ctx context.Context, refused string) (string, error) {
	if err := l.lock.Acquire(ctx, 1); err != nil {
		return "", err
	}
	defer l.lock.Release(1)
	if l.current == refused {
		l.renewAt, l.expiresAt = time.Time{}, time.Time{}
	}
	if now := l.now(); now.Before(l.renewAt) && now.Before(l.expiresAt) {
		return l.current, nil
	}
	if err := l.renew(ctx); err != nil {
		if !l.now().Before(l.expiresAt) {
			return "", err
		}
		slog.WarnContext(ctx, "the Nebius access token can't be renewed, and is used until it expires", "error", err)
		l.renewAt = l.now().Add(renewalBackoff)
	}
	return l.current, nil
}

// renew exchanges a signed assertion by RFC 8693. It reads the key each time, so a rotated one needs no restart.
func (l *login) renew(ctx context.Context) error {
	account, err := readAccount(l.settings)
	if err != nil {
		return err
	}
	askedAt := l.now()
	assertion, err := account.assertion(askedAt)
	if err != nil {
		return fmt.Errorf("sign with the key %s: %w", account.keyID, err)
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, l.settings.GetTokenUrl(), strings.NewReader(url.Values{
		"grant_type":           {"urn:ietf:params:oauth:grant-type:token-exchange"},
		"requested_token_type": {"urn:ietf:params:oauth:token-type:access_token"},
		"subject_token_type":   {"urn:ietf:params:oauth:token-type:jwt"},
		"subject_token":        {assertion},
	}.Encode()))
	if err != nil {
		return err
	}
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	response, err := l.client.Do(request)
	if err != nil {
		return fmt.Errorf("log in as %s: %w; check token_url and the network", account.id, err)
	}
	defer response.Body.Close()

	var grant struct {
		AccessToken string      `json:"access_token"`
		ExpiresIn   json.Number `json:"expires_in"`
		Error       string      `json:"error"`
	}
	// If the body is not JSON there is no token, which the next lines report.
	_ = json.NewDecoder(io.LimitReader(response.Body, maxGrantBytes)).Decode(&grant)
	seconds, _ := grant.ExpiresIn.Int64()
	if response.StatusCode != http.StatusOK || grant.AccessToken == "" || seconds <= 0 {
		return fmt.Errorf("log in as %s: %s gave no token (%s); check token_url, this host's clock, and that %s is one of the account's keys",
			account.id, l.settings.GetTokenUrl(), strings.TrimSpace(fmt.Sprintf("status %d %.40s", response.StatusCode, grant.Error)), account.keyID)
	}
	life := time.Duration(seconds) * time.Second
	l.current, l.renewAt, l.expiresAt = grant.AccessToken, askedAt.Add(life-life/5), askedAt.Add(life)
	return nil
}
