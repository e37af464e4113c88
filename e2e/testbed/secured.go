package testbed

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/url"
	"strings"
	"testing"

	"github.com/nats-io/jwt/v2"
	"github.com/nats-io/nkeys"
	"github.com/stretchr/testify/require"
)

// StartSecuredNATS returns a running nats-server that speaks only TLS, and wants a client certificate of the authority.
// Login is the part of its configuration that says who may come in.
func StartSecuredNATS(t testing.TB, authority *Authority, login string) *Server {
	t.Helper()
	pair := authority.Issue("nats")
	s := NewNATS(t, fmt.Sprintf("tls { cert_file: %q, key_file: %q, ca_file: %q, verify: true, timeout: 60 }", pair.CertFile, pair.KeyFile, authority.File), login)
	s.answers = s.logs("Server is ready")
	s.Start()
	return s
}

// StartSecuredRedis returns a running redis-server that speaks only TLS, and wants a client certificate of the
// authority, and this user with this password. Its URL names the user.
func StartSecuredRedis(t testing.TB, authority *Authority, user, password string) *Server {
	t.Helper()
	s, pair := NewRedis(t), authority.Issue("redis")
	address, err := url.Parse(s.URL)
	require.NoError(t, err)
	_, port, err := net.SplitHostPort(address.Host)
	require.NoError(t, err)
	address.User = url.User(user)
	s.URL, s.answers = address.String(), s.logs("Ready to accept connections")
	s.args = append(s.args, "--port", "0", "--tls-port", port,
		"--tls-cert-file", pair.CertFile, "--tls-key-file", pair.KeyFile, "--tls-ca-cert-file", authority.File,
		"--user", "default", "off", "--user", user, "on", ">"+password, "~drover:*", "+@all")
	s.Start()
	return s
}

func (s *Server) logs(text string) func(context.Context, string) error {
	return func(context.Context, string) error {
		if !strings.Contains(s.process.Output(), text) {
			return errors.New("it has not said: " + text)
		}
		return nil
	}
}

// NewNATSAccount returns the login of a server with one JetStream account, and the text of a user's .creds file.
func NewNATSAccount(t testing.TB) (login, creds string) {
	t.Helper()
	newKey := func(kind nkeys.PrefixByte) (nkeys.KeyPair, string) {
		key, err := nkeys.CreatePair(kind)
		require.NoError(t, err)
		public, err := key.PublicKey()
		require.NoError(t, err)
		return key, public
	}
	sign := func(claims jwt.Claims, key nkeys.KeyPair) string {
		token, err := claims.Encode(key)
		require.NoError(t, err)
		return token
	}
	operator, operatorID := newKey(nkeys.PrefixByteOperator)
	_, systemID := newKey(nkeys.PrefixByteAccount)
	account, accountID := newKey(nkeys.PrefixByteAccount)
	user, userID := newKey(nkeys.PrefixByteUser)
	rights := jwt.NewAccountClaims(accountID)
	rights.Limits.JetStreamLimits = jwt.JetStreamLimits{MemoryStorage: jwt.NoLimit, DiskStorage: jwt.NoLimit, Streams: jwt.NoLimit, Consumer: jwt.NoLimit}

	seed, err := user.Seed()
	require.NoError(t, err)
	text, err := jwt.FormatUserConfig(sign(jwt.NewUserClaims(userID), account), seed)
	require.NoError(t, err)
	return fmt.Sprintf("operator: %q\nsystem_account: %q\nresolver: MEMORY\nresolver_preload: {%[2]s: %[3]q, %s: %q}",
		sign(jwt.NewOperatorClaims(operatorID), operator), systemID, sign(jwt.NewAccountClaims(systemID), operator), accountID, sign(rights, operator)), string(text)
}
