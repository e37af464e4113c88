package nebiustest

import (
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
	"github.com/stretchr/testify/require"
)

const (
	// Account is the project's service account.
	Account = "serviceaccount-test"
	// TokenLife is how long an access token is valid.
	TokenLife = 12 * time.Hour

	longestAssertion = 10 * time.Minute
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

func (s *Server) exchange(w http.ResponseWriter, r *http.Request) {
	s.mu.Lock()
	defer s.mu.Unlock()
	status, problem := http.StatusBadRequest, ""
	switch {
	case s.loginsDown:
		status, problem = http.StatusServiceUnavailable, "temporarily_unavailable"
	case r.PostFormValue("grant_type") != "urn:ietf:params:oauth:grant-type:token-exchange":
		problem = "unsupported_grant_type"
	case r.PostFormValue("requested_token_type") != "urn:ietf:params:oauth:token-type:access_token",
		r.PostFormValue("subject_token_type") != "urn:ietf:params:oauth:token-type:jwt":
		problem = "invalid_request"
	case !s.verify(r.PostFormValue("subject_token")):
		problem = "invalid_grant"
	}
	w.Header().Set("Content-Type", "application/json")
	if problem != "" {
		s.calls = append(s.calls, Call{Method: "Exchange", Code: connect.CodeUnauthenticated})
		w.WriteHeader(status)
		_ = json.NewEncoder(w).Encode(map[string]string{"error": problem})
		return
	}
	token := "access-" + rand.Text()
	s.calls, s.tokens[token] = append(s.calls, Call{Method: "Exchange"}), s.now().Add(TokenLife)
	_ = json.NewEncoder(w).Encode(map[string]any{"access_token": token, "token_type": "Bearer", "expires_in": TokenLife.Seconds()})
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
	key, digest, life := s.keys[header.Kid], sha256.Sum256([]byte(parts[0]+"."+parts[1])), time.Unix(claims.Exp, 0).Sub(s.now())
	return header.Alg == "RS256" && key != nil && rsa.VerifyPKCS1v15(key, crypto.SHA256, digest[:], decode(parts[2])) == nil &&
		claims.Iss == Account && claims.Sub == Account && life > 0 && life <= longestAssertion
}
