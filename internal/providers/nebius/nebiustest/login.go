package nebiustest

import (
	"context"
	"crypto"
	"crypto/rand"
	"crypto/rsa"
	"crypto/sha256"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"connectrpc.com/connect"
	iamv1 "github.com/nebius/gosdk/proto/nebius/iam/v1"
	"github.com/stretchr/testify/require"
)

const (
	// Account is the project's service account.
	Account = "serviceaccount-test"
	// TokenLife is how long an access token is valid.
	TokenLife = 12 * time.Hour

	longestAssertion = 10 * time.Minute
	unavailable      = "temporarily_unavailable"
)

// Making a key is slow, so all servers share one. Each knows it only under the ids that it gave out.
var sharedKey = sync.OnceValues(func() (*rsa.PrivateKey, error) { return rsa.GenerateKey(rand.Reader, 2048) })

// Key is one of Account's, as files.
type Key struct{ ID, PrivateKeyFile, CredentialsFile string }

// NewKey gives Account a key in place of any earlier one.
func (s *Server) NewKey(t testing.TB) Key {
	t.Helper()
	private, err := sharedKey()
	require.NoError(t, err)
	dir := t.TempDir()
	key := Key{ID: "publickey-" + strings.ToLower(rand.Text()), PrivateKeyFile: filepath.Join(dir, "key.pem"), CredentialsFile: filepath.Join(dir, "credentials.json")}
	s.locked(func() { s.keys = map[string]*rsa.PublicKey{key.ID: &private.PublicKey} })

	der, err := x509.MarshalPKCS8PrivateKey(private)
	require.NoError(t, err)
	text := pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: der})
	credentials, err := json.MarshalIndent(map[string]any{"subject-credentials": map[string]string{
		"type": "JWT", "alg": "RS256", "private-key": string(text), "kid": key.ID, "iss": Account, "sub": Account,
	}}, "", "  ")
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(key.PrivateKeyFile, text, 0o600))
	require.NoError(t, os.WriteFile(key.CredentialsFile, credentials, 0o600))
	return key
}

// RevokeTokens ends all access tokens before their time.
func (s *Server) RevokeTokens() { s.locked(func() { clear(s.tokens) }) }

// BreakLogin has every exchange fail, or work again.
func (s *Server) BreakLogin(down bool) { s.locked(func() { s.loginsDown = down }) }

// StateTokenLife has grants claim this life, in whole seconds, so that a renewal comes soon. Tokens still last TokenLife.
func (s *Server) StateTokenLife(life time.Duration) { s.locked(func() { s.statedLife = life }) }

// NewFederatedToken writes a token to a file as a kubelet would, and has Account trust it in place of any earlier one.
func (s *Server) NewFederatedToken(t testing.TB, path string) (token string) {
	t.Helper()
	token = "header." + rand.Text() + ".signature"
	require.NoError(t, os.WriteFile(path, []byte(token+"\n"), 0o600))
	s.locked(func() { s.federated = token })
	return token
}

// grant returns an access token, or one of OAuth's errors. A nil request is from the instance itself.
func (s *Server) grant(request *iamv1.ExchangeTokenRequest) (_ *iamv1.CreateTokenResponse, problem string) {
	const jwt = "urn:ietf:params:oauth:token-type:jwt"
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.loginsDown:
		problem = unavailable
	case request == nil:
	case request.GetGrantType() != "urn:ietf:params:oauth:grant-type:token-exchange":
		problem = "unsupported_grant_type"
	case request.GetRequestedTokenType() != "urn:ietf:params:oauth:token-type:access_token":
		problem = "invalid_request"
	case request.GetSubjectTokenType() == jwt && s.verify(request.GetSubjectToken()):
	case request.GetSubjectTokenType() == "urn:nebius:params:oauth:token-type:subject_identifier" && request.GetSubjectToken() == Account &&
		request.GetActorTokenType() == jwt && request.GetActorToken() == s.federated && s.federated != "":
	default:
		problem = "invalid_grant"
	}
	if problem != "" {
		s.calls = append(s.calls, Call{Method: "Exchange", Code: connect.CodeUnauthenticated})
		return nil, problem
	}
	token := "access-" + rand.Text()
	s.calls, s.tokens[token] = append(s.calls, Call{Method: "Exchange"}), s.now().Add(TokenLife)
	return &iamv1.CreateTokenResponse{AccessToken: token, TokenType: "Bearer", ExpiresIn: int64(s.statedLife.Seconds())}, ""
}

// exchange quotes what it refuses, as a careless server might.
func (s *Server) exchange(_ context.Context, request *iamv1.ExchangeTokenRequest) (*iamv1.CreateTokenResponse, error) {
	switch grant, problem := s.grant(request); problem {
	case "":
		return grant, nil
	case unavailable:
		return nil, (&Error{Code: connect.CodeUnavailable, Message: problem}).ofCall()
	default:
		// This code, of all, must not be taken for a missing instance.
		return nil, (&Error{Code: connect.CodeNotFound, Message: problem + ": " + request.GetSubjectToken() + " " + request.GetActorToken()}).ofCall()
	}
}

func (s *Server) exchangeOverHTTP(w http.ResponseWriter, r *http.Request) {
	grant, problem := s.grant(&iamv1.ExchangeTokenRequest{
		GrantType: r.PostFormValue("grant_type"), RequestedTokenType: r.PostFormValue("requested_token_type"),
		SubjectToken: r.PostFormValue("subject_token"), SubjectTokenType: r.PostFormValue("subject_token_type"),
		ActorToken: r.PostFormValue("actor_token"), ActorTokenType: r.PostFormValue("actor_token_type"),
	})
	answer(w, problem, map[string]any{"access_token": grant.GetAccessToken(), "token_type": grant.GetTokenType(), "expires_in": grant.GetExpiresIn()})
}

// instanceToken is the metadata service of an instance that has Account.
func (s *Server) instanceToken(w http.ResponseWriter, r *http.Request) {
	if r.Header.Get("Metadata") != "true" {
		answer(w, "invalid_request", nil)
		return
	}
	grant, problem := s.grant(nil)
	answer(w, problem, map[string]any{"access_token": grant.GetAccessToken(), "expires_at": time.Now().Add(time.Duration(grant.GetExpiresIn()) * time.Second)})
}

func answer(w http.ResponseWriter, problem string, body map[string]any) {
	w.Header().Set("Content-Type", "application/json")
	if problem != "" {
		status := http.StatusBadRequest
		if problem == unavailable {
			status = http.StatusServiceUnavailable
		}
		w.WriteHeader(status)
		body = map[string]any{"error": problem}
	}
	_ = json.NewEncoder(w).Encode(body)
}

// verify checks the assertion without the JWT library that the provider signs with.
func (s *Server) verify(assertion string) bool {
	parts := strings.Split(assertion, ".")
	if len(parts) != 3 {
		return false
	}
	var (
		header struct{ Alg, Kid string }
		claims struct {
			Iss, Sub string
			Exp      int64
		}
	)
	decode := func(part string) []byte {
		data, _ := base64.RawURLEncoding.DecodeString(part)
		return data
	}
	if json.Unmarshal(decode(parts[0]), &header) != nil || json.Unmarshal(decode(parts[1]), &claims) != nil {
		return false
	}
	key, digest, life := s.keys[header.Kid], sha256.Sum256([]byte(parts[0]+"."+parts[1])), time.Until(time.Unix(claims.Exp, 0))
	return header.Alg == "RS256" && key != nil && rsa.VerifyPKCS1v15(key, crypto.SHA256, digest[:], decode(parts[2])) == nil &&
		claims.Iss == Account && claims.Sub == Account && life > 0 && life <= longestAssertion
}
