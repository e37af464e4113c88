package services_test

import (
	"flag"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/drover-project/drover/services"
)

var update = flag.Bool("update", false, "write the chart's copy of the table again")

func TestTheChartHasTheTable(t *testing.T) {
	const file = "../deploy/chart/files/services.yaml"
	want := "# Generated from services/services.go by `make generate`. The chart and the Tiltfile read it.\nservices:\n"
	for _, service := range services.All {
		want += fmt.Sprintf("  - {name: %s, needs: %s}\n", service.Name, strings.ReplaceAll(fmt.Sprint(service.Needs), " ", ", "))
	}
	if *update {
		require.NoError(t, os.WriteFile(file, []byte(want), 0o644))
	}
	got, err := os.ReadFile(file)
	require.NoError(t, err)
	require.Equal(t, want, string(got), "run `make generate`")
}

func TestTheFilesThatCannotReadTheTableNameEveryService(t *testing.T) {
	for file, entry := range map[string]string{
		"../docker-compose.yml":             "\n  %s:",
		"../deploy/compose/prometheus.yaml": `"%s:7420"`,
		"../deploy/alerts.yaml":             `absent(drover_ready{service_name="%s"})`,
		"../docs/architecture.md":           "\n| %s |",
	} {
		text, err := os.ReadFile(file)
		require.NoError(t, err)
		for _, name := range services.Names() {
			assert.True(t, strings.Contains(string(text), fmt.Sprintf(entry, name)), "%s lacks %q", file, fmt.Sprintf(entry, name))
		}
	}
}

func TestEveryFolderIsAService(t *testing.T) {
	entries, err := os.ReadDir(".")
	require.NoError(t, err)
	var folders []string
	for _, entry := range entries {
		if entry.IsDir() {
			folders = append(folders, entry.Name())
		}
	}
	assert.ElementsMatch(t, services.Names(), folders)
}
