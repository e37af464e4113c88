package files_test

import (
	"crypto/tls"
	"crypto/x509"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/client-go/util/cert"

	"github.com/drover-project/drover/internal/platform/files"
)

func TestAFileGivesItsCertificatesHoweverItIsSaved(t *testing.T) {
	// The chain has two, so that losing the first need not be an error.
	chain, key, err := cert.GenerateSelfSignedCertKey("localhost", nil, nil)
	require.NoError(t, err)
	wantPair, err := tls.X509KeyPair(chain, key)
	require.NoError(t, err)
	wantPool := x509.NewCertPool()
	require.True(t, wantPool.AppendCertsFromPEM(chain))

	for name, saved := range map[string]struct{ start, lineEnd string }{
		"plain": {"", "\n"}, "byte order mark": {"\ufeff", "\n"}, "CRLF": {"", "\r\n"}, "both": {"\ufeff", "\r\n"},
	} {
		t.Run(name, func(t *testing.T) {
			save := func(text []byte) string {
				file := filepath.Join(t.TempDir(), "file.pem")
				require.NoError(t, os.WriteFile(file, []byte(saved.start+strings.ReplaceAll(string(text), "\n", saved.lineEnd)), 0o600))
				return file
			}
			certFile, keyFile := save(chain), save(key)

			pool, err := files.ReadCertPool(certFile)
			require.NoError(t, err)
			assert.True(t, wantPool.Equal(pool))
			current, err := files.ReloadingKeyPair(certFile, keyFile)
			require.NoError(t, err)
			assert.Equal(t, wantPair.Certificate, current().Certificate)

			_, err = files.ReadCertPool(keyFile)
			assert.EqualError(t, err, keyFile+" holds no PEM certificate")
		})
	}
}
