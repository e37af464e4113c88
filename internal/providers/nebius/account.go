package nebius

import (
	"crypto/rsa"
	"encoding/json"
	"fmt"
	"time"

	"github.com/golang-jwt/jwt/v5"

	configv1 "github.com/drover-project/drover/internal/gen/config/v1"
	"github.com/drover-project/drover/internal/platform/files"
)

const assertionLifetime = 5 * time.Minute

// account is a service account, with one of its keys.
type account struct {
	id, keyID string
	key       *rsa.PrivateKey
}

// readAccount reads the service account and its key. It omits the parsers' errors, which might show a part of the key.
func readAccount(settings *configv1.NebiusProvider) (account, error) {
	if path := settings.GetCredentialsFile(); path != "" {
		return readCredentials(path)
	}
	path := settings.GetPrivateKeyFile()
	text, err := readText(path)
	if err != nil {
		return account{}, err
	}
	key, err := jwt.ParseRSAPrivateKeyFromPEM(text)
	if err != nil {
		return account{}, fmt.Errorf("%s is no RSA private key in PEM; give the private half of %s, without a passphrase", path, settings.GetPublicKeyId())
	}
	return account{id: settings.GetServiceAccountId(), keyID: settings.GetPublicKeyId(), key: key}, nil
}

func readCredentials(path string) (account, error) {
	text, err := readText(path)
	if err != nil {
		return account{}, err
	}
	var file struct {
		Subject struct {
			Alg, Kid, Iss, Sub string
			PrivateKey         string `json:"private-key"`
		} `json:"subject-credentials"`
	}
	err = json.Unmarshal(text, &file)
	subject := file.Subject
	key, keyErr := jwt.ParseRSAPrivateKeyFromPEM([]byte(subject.PrivateKey))
	var problem string
	switch {
	case err != nil:
		problem = "is no JSON object of credentials"
	case subject.Kid == "" || subject.Sub == "":
		problem = "has no subject-credentials with kid and sub"
	case subject.Iss != subject.Sub:
		problem = "names different accounts in iss and sub"
	case subject.Alg != jwt.SigningMethodRS256.Alg():
		problem = "has an alg other than RS256"
	case keyErr != nil:
		problem = "has no RSA key in private-key"
	default:
		return account{id: subject.Sub, keyID: subject.Kid, key: key}, nil
	}
	return account{}, fmt.Errorf("%s %s; give the file that Nebius' CLI wrote for the service account's key", path, problem)
}

func readText(path string) ([]byte, error) {
	text, err := files.ReadText(path)
	if err != nil {
		return nil, fmt.Errorf("read the Nebius credentials: %w", err)
	}
	return text, nil
}

// assertion returns the JWT that proves who we are.
func (a account) assertion(now time.Time) (string, error) {
	token := jwt.NewWithClaims(jwt.SigningMethodRS256, jwt.RegisteredClaims{
		Issuer: a.id, Subject: a.id, ExpiresAt: jwt.NewNumericDate(now.Add(assertionLifetime)),
	})
	token.Header["kid"] = a.keyID
	return token.SignedString(a.key)
}
