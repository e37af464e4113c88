package dashboard_test

import (
	"net/http"
	"net/http/httptest"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/drover-project/drover/services/api/dashboard"
)

func TestEveryFileIsServedWithItsTypeAndThePolicy(t *testing.T) {
	files, err := os.ReadDir("static")
	require.NoError(t, err)
	require.NotEmpty(t, files)
	for _, file := range files {
		path := "/dashboard/" + file.Name()
		if file.Name() == "index.html" {
			path = "/"
		}
		content, err := os.ReadFile("static/" + file.Name())
		require.NoError(t, err)
		request, first, second := httptest.NewRequest(http.MethodGet, path, nil), httptest.NewRecorder(), httptest.NewRecorder()

		require.True(t, dashboard.Serve(first, request), path)
		request.Header.Set("If-None-Match", first.Header().Get("ETag"))
		require.True(t, dashboard.Serve(second, request), path)

		assert.Equal(t, string(content), first.Body.String(), path)
		assert.Regexp(t, `^(text|image)/`, first.Header().Get("Content-Type"), path)
		assert.Contains(t, first.Header().Get("Content-Security-Policy"), "default-src 'none'", path)
		assert.Equal(t, http.StatusNotModified, second.Code, path)
	}
}

func TestAnyOtherRequestIsLeftUnanswered(t *testing.T) {
	for _, other := range [][2]string{
		{http.MethodPost, "/"},
		{http.MethodPost, "/dashboard/main.js"},
		{http.MethodGet, "/drover.v1.NodeGroupService/List"},
		{http.MethodGet, "/main.js"},
		{http.MethodGet, "/dashboard/"},
		{http.MethodGet, "/dashboard/.."},
		{http.MethodGet, "/dashboard/../dashboard.go"},
		{http.MethodGet, "/dashboard/missing.js"},
	} {
		response := httptest.NewRecorder()

		assert.False(t, dashboard.Serve(response, httptest.NewRequest(other[0], other[1], nil)), other)

		assert.Empty(t, response.Header(), other)
		assert.Empty(t, response.Body.String(), other)
	}
}
