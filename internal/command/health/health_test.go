package health_test

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/drover-project/drover/internal/command/health"
)

func TestAProcessIsAlwaysHealthyAndReadyOnlyWithoutProblems(t *testing.T) {
	var checks health.Checks
	mux := http.NewServeMux()
	checks.Register(mux)
	expect := func(path string, status int, body string) {
		t.Helper()
		response := httptest.NewRecorder()
		mux.ServeHTTP(response, httptest.NewRequest(http.MethodGet, path, nil))
		require.Equal(t, status, response.Code)
		require.Equal(t, body, response.Body.String())
	}
	expect("/readyz", http.StatusOK, "ok\n")

	logTrouble := errors.New("catching up")
	checks.Set("redis", errors.New("away"))
	checks.Watch("log", func() error { return logTrouble })
	expect("/readyz", http.StatusServiceUnavailable, "log: catching up\nredis: away\n")
	expect("/healthz", http.StatusOK, "ok\n")

	logTrouble = nil
	checks.Set("redis", nil)
	expect("/readyz", http.StatusOK, "ok\n")
}
