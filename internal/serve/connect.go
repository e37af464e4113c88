package serve

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"log/slog"
	"os"
	"strings"
	"sync/atomic"

	"github.com/nats-io/nats.go"
	"github.com/redis/go-redis/v9"
	"golang.org/x/time/rate"

	configv1 "github.com/drover-project/drover/internal/config/v1"
	"github.com/drover-project/drover/internal/kube"
	"github.com/drover-project/drover/internal/reload"
	"github.com/drover-project/drover/internal/status"
)

func connectClusters(settings *configv1.Config, userAgent string) (map[string]kube.Cluster, error) {
	clusters := map[string]kube.Cluster{}
	for _, c := range settings.GetClusters() {
		cluster, err := kube.Connect(kube.Options{
			Kubeconfig: c.GetKubeconfig(), Context: c.GetContext(), UserAgent: userAgent, RequestsPerSecond: int(c.GetRequestsPerSecond()),
		})
		if err != nil {
			return nil, fmt.Errorf("cluster %s: %w", c.GetName(), err)
		}
		clusters[c.GetName()] = cluster
	}
	return clusters, nil
}

// ConnectNATS connects with the configuration's TLS and credentials.
func ConnectNATS(settings *configv1.Nats, name string, options ...nats.Option) (*nats.Conn, error) {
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

// RedisOpener reads the files at once, so that a wrong path is reported before anything is waited for.
func RedisOpener(settings *configv1.Redis) (func(logID string) (status.Store, error), error) {
	secure, tlsErr := clientTLS(settings.GetTls())
	password, passwordErr := readSecret(settings.GetPasswordFile())
	if err := cmp.Or(tlsErr, passwordErr); err != nil {
		return nil, fmt.Errorf("redis: %w", err)
	}
	return func(logID string) (status.Store, error) {
		return status.OpenRedis(settings.GetUrl(), logID, func(options *redis.Options) {
			options.TLSConfig, options.Password = cmp.Or(secure, options.TLSConfig), cmp.Or(password, options.Password)
		})
	}, nil
}

func readSecret(path string) (string, error) {
	if path == "" {
		return "", nil
	}
	text, err := os.ReadFile(path)
	secret := strings.TrimRight(strings.TrimPrefix(string(text), "\ufeff"), "\r\n")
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
		text, err := os.ReadFile(file)
		if err != nil {
			return nil, err
		}
		if config.RootCAs = x509.NewCertPool(); !config.RootCAs.AppendCertsFromPEM(text) {
			return nil, fmt.Errorf("%s holds no PEM certificate", file)
		}
	}
	if settings.GetCertFile() == "" {
		return config, nil
	}
	current, err := keyPair(settings.GetCertFile(), settings.GetKeyFile())
	config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return current(), nil }
	return config, err
}

// keyPair follows the files, so that a renewed certificate needs no restart. While they make no pair, as when only one
// is renewed yet, the last good one stays in use.
func keyPair(certFile, keyFile string) (func() *tls.Certificate, error) {
	var good atomic.Pointer[tls.Certificate]
	current := reload.OnChange(func() (*tls.Certificate, error) {
		pair, err := tls.LoadX509KeyPair(certFile, keyFile)
		if err != nil {
			return nil, fmt.Errorf("certificate %s with key %s: %w", certFile, keyFile, err)
		}
		good.Store(&pair)
		return &pair, nil
	}, certFile, keyFile)
	_, err := current()
	warning := &rate.Sometimes{Interval: repeatWarning}
	return func() *tls.Certificate {
		if _, err := current(); err != nil {
			warning.Do(func() { slog.Warn("the last good certificate stays in use", "error", err) })
		}
		return good.Load()
	}, err
}
