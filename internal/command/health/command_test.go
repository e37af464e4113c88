package health_test

import (
	"encoding/pem"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/drover-project/drover/internal/command/health"
)

func TestTheCommandPassesOnlyForAServiceThatIsReady(t *testing.T) {
	var checks health.Checks
	mux := http.NewServeMux()
	checks.Register(mux)
	mux.Handle("/moved", http.RedirectHandler("/healthz", http.StatusFound))
	plain, secure := httptest.NewServer(mux), httptest.NewTLSServer(mux)
	defer plain.Close()
	defer secure.Close()
	caFile := filepath.Join(t.TempDir(), "ca.pem")
	require.NoError(t, os.WriteFile(caFile, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: secure.Certificate().Raw}), 0o600))
	run := func(args ...string) error {
		command := health.Command()
		command.SetArgs(args)
		command.SetOut(io.Discard)
		command.SetErr(io.Discard)
		return command.ExecuteContext(t.Context())
	}

	require.NoError(t, run(plain.URL+"/readyz"))
	require.NoError(t, run(secure.URL+"/readyz", "--ca-file", caFile))
	require.ErrorContains(t, run(secure.URL+"/readyz"), "certificate")
	require.ErrorContains(t, run(plain.URL+"/readyz", "--ca-file", caFile), "is for TLS")
	require.ErrorContains(t, run(plain.URL+"/moved"), "302")
	require.ErrorContains(t, run(plain.Listener.Addr().String()), "is no http://")

	checks.Set("log", errors.New("catching up"))
	require.ErrorContains(t, run(plain.URL+"/readyz"), "503 Service Unavailable\nlog: catching up")
	plain.Close()
	require.ErrorContains(t, run(plain.URL+"/readyz"), "refused")
}
