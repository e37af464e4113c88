// Package dial connects to NATS and Redis, with the TLS and the credentials that the configuration names.
package dial

import (
	"cmp"
	"crypto/tls"
	"fmt"
	"strings"

	"github.com/nats-io/nats.go"
	"github.com/redis/go-redis/v9"

	configv1 "github.com/drover-project/drover/internal/gen/config/v1"
	"github.com/drover-project/drover/internal/platform/files"
	"github.com/drover-project/drover/internal/store/status"
)

// NATS connects under a name that the server's monitoring shows.
func NATS(settings *configv1.Nats, name string, options ...nats.Option) (*nats.Conn, error) {
	secure, tlsErr := clientTLS(settings.GetTls())
	password, passwordErr := readSecret(settings.GetPasswordFile())
	token, tokenErr := readSecret(settings.GetTokenFile())
	if err := cmp.Or(tlsErr, passwordErr, tokenErr); err != nil {
		return nil, fmt.Errorf("nats: %w", err)
	}
	options = append([]nats.Option{nats.Name(name), nats.UserInfo(settings.GetUser(), password), nats.Token(token)}, options...)
	if secure != nil {
		options = append(options, nats.Secure(secure))
	}
	if file := settings.GetCredentialsFile(); file != "" {
		options = append(options, nats.UserCredentials(file))
	}
	conn, err := nats.Connect(settings.GetUrl(), options...)
	if err != nil {
		return nil, fmt.Errorf("nats: %w", err)
	}
	return conn, nil
}

// RedisOpener returns a function that opens the status store of a log. It reads the TLS and password files now, so that a
// wrong path is reported before the process waits for the log.
func RedisOpener(settings *configv1.Redis) (func(logID string) (*status.Redis, error), error) {
	secure, tlsErr := clientTLS(settings.GetTls())
	password, passwordErr := readSecret(settings.GetPasswordFile())
	if err := cmp.Or(tlsErr, passwordErr); err != nil {
		return nil, fmt.Errorf("redis: %w", err)
	}
	return func(logID string) (*status.Redis, error) {
		return status.OpenRedis(settings.GetUrl(), logID, func(options *redis.Options) {
			options.TLSConfig, options.Password = cmp.Or(secure, options.TLSConfig), cmp.Or(password, options.Password)
		})
	}, nil
}

func readSecret(path string) (string, error) {
	if path == "" {
		return "", nil
	}
	text, err := files.ReadText(path)
	secret := strings.TrimRight(string(text), "\r\n")
	if err == nil && secret == "" {
		err = fmt.Errorf("%s is empty; put the password or token in it", path)
	}
	return secret, err
}

func clientTLS(settings *configv1.ClientTls) (*tls.Config, error) {
	if settings == nil {
		return nil, nil
	}
	config := &tls.Config{}
	if file := settings.GetCaFile(); file != "" {
		var err error
		if config.RootCAs, err = files.ReadCertPool(file); err != nil {
			return nil, err
		}
	}
	if settings.GetCertFile() == "" {
		return config, nil
	}
	current, err := files.ReloadingKeyPair(settings.GetCertFile(), settings.GetKeyFile())
	config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return current(), nil }
	return config, err
}
