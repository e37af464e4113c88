package nebius

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/nebius/gosdk/auth"

	configv1 "github.com/drover-project/drover/internal/gen/config/v1"
	"github.com/drover-project/drover/internal/platform/files"
)

// keyFile reads a service account's key at each login, so a rotated one needs no restart. The SDK's own readers refuse a
// file that an editor on Windows has saved, and pass on the parsers' errors, which might show a part of the key.
type keyFile struct{ settings *configv1.NebiusProvider }

func (k keyFile) path() string {
	return cmp.Or(k.settings.GetCredentialsFile(), k.settings.GetPrivateKeyFile())
}

func (k keyFile) ServiceAccount(ctx context.Context) (auth.ServiceAccount, error) {
	text, err := readText(k.path())
	if err != nil {
		return auth.ServiceAccount{}, err
	}
	if k.settings.GetCredentialsFile() != "" {
		return parseCredentials(ctx, k.path(), text)
	}
	account, err := auth.NewPrivateKeyParser(text, k.settings.GetPublicKeyId(), k.settings.GetServiceAccountId()).ServiceAccount(ctx)
	if err != nil {
		return account, fmt.Errorf("%s is no RSA private key in PEM; give the private half of %s, without a passphrase", k.path(), k.settings.GetPublicKeyId())
	}
	return account, nil
}

func parseCredentials(ctx context.Context, path string, text []byte) (auth.ServiceAccount, error) {
	var file auth.ServiceAccountCredentials
	err := json.Unmarshal(text, &file)
	subject := file.SubjectCredentials
	account, keyErr := auth.NewPrivateKeyParser([]byte(subject.PrivateKey), subject.KeyID, subject.Subject).ServiceAccount(ctx)
	var problem string
	switch {
	case err != nil:
		problem = "is no JSON object of credentials"
	case subject.KeyID == "" || subject.Subject == "":
		problem = "has no subject-credentials with kid and sub"
	case subject.Issuer != subject.Subject:
		problem = "names different accounts in iss and sub"
	case subject.Alg != "RS256":
		problem = "has an alg other than RS256"
	case keyErr != nil:
		problem = "has no RSA key in private-key"
	default:
		return account, nil
	}
	return auth.ServiceAccount{}, fmt.Errorf("%s %s; give the file that Nebius' CLI wrote for the service account's key", path, problem)
}

// federatedTokenFile is read at each login, because the kubelet replaces a projected token before it expires.
type federatedTokenFile string

func (path federatedTokenFile) GetFederatedCredentials() (auth.FederatedCredentials, error) {
	text, err := readText(string(path))
	if err != nil {
		return "", err
	}
	// Anything else may be another secret, which must not be sent.
	token := strings.TrimSpace(string(text))
	if strings.Count(token, ".") != 2 || strings.ContainsAny(token, " \n") {
		return "", fmt.Errorf("%s holds no JSON Web Token; give a file such as a pod's projected service account token", path)
	}
	return auth.FederatedCredentials(token), nil
}

func readText(path string) ([]byte, error) {
	text, err := files.ReadText(path)
	if err != nil {
		return nil, fmt.Errorf("read the Nebius credentials: %w", err)
	}
	return text, nil
}
