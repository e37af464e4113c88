package nebius

import (
	"cmp"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"

	iamv1 "github.com/nebius/gosdk/proto/nebius/iam/v1"
	"google.golang.org/grpc"
)

const maxGrantBytes = 1 << 20

// tokenExchange is how the SDK's logins reach the token service, or token_url if that is set. Its errors hold no secret.
type tokenExchange struct {
	service iamv1.TokenExchangeServiceClient
	url     string
	tls     *tls.Config
}

func (e tokenExchange) Exchange(ctx context.Context, request *iamv1.ExchangeTokenRequest, _ ...grpc.CallOption) (grant *iamv1.CreateTokenResponse, err error) {
	if e.url != "" {
		grant, err = e.post(ctx, request)
	} else if grant, err = e.service.Exchange(ctx, request); err != nil {
		answer := failureOfCall(err)
		if err = fmt.Errorf("%s: %s", answer.code, answer.message); answer.ambiguous() {
			err = fmt.Errorf("%w; check endpoint and the network", err)
		}
	}
	if err != nil {
		return nil, errors.New(strings.ReplaceAll(err.Error(), cmp.Or(request.GetActorToken(), request.GetSubjectToken()), "(the token)"))
	}
	return grant, nil
}

// post sends the request in the form of RFC 8693.
func (e tokenExchange) post(ctx context.Context, request *iamv1.ExchangeTokenRequest) (*iamv1.CreateTokenResponse, error) {
	form := url.Values{
		"grant_type": {request.GetGrantType()}, "requested_token_type": {request.GetRequestedTokenType()},
		"subject_token": {request.GetSubjectToken()}, "subject_token_type": {request.GetSubjectTokenType()},
	}
	if request.GetActorToken() != "" {
		form.Set("actor_token", request.GetActorToken())
		form.Set("actor_token_type", request.GetActorTokenType())
	}
	post, err := http.NewRequestWithContext(ctx, http.MethodPost, e.url, strings.NewReader(form.Encode()))
	if err != nil {
		return nil, err
	}
	post.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	transport := &http.Transport{Proxy: http.ProxyFromEnvironment, TLSClientConfig: e.tls, DisableKeepAlives: true}
	response, err := (&http.Client{Transport: transport, Timeout: tryTimeout, CheckRedirect: noRedirects}).Do(post)
	if err != nil {
		return nil, fmt.Errorf("%w; check token_url and the network", err)
	}
	defer response.Body.Close()

	var grant struct {
		AccessToken string      `json:"access_token"`
		TokenType   string      `json:"token_type"`
		ExpiresIn   json.Number `json:"expires_in"`
		Error       string      `json:"error"`
	}
	// If the body is not JSON there is no token, which the next lines report.
	_ = json.NewDecoder(io.LimitReader(response.Body, maxGrantBytes)).Decode(&grant)
	seconds, _ := grant.ExpiresIn.Int64()
	if response.StatusCode != http.StatusOK || grant.AccessToken == "" || seconds <= 0 {
		return nil, fmt.Errorf("%s gave no token (%s); check token_url", e.url, strings.TrimSpace(fmt.Sprintf("status %d %.40s", response.StatusCode, grant.Error)))
	}
	return &iamv1.CreateTokenResponse{AccessToken: grant.AccessToken, TokenType: grant.TokenType, ExpiresIn: seconds}, nil
}
