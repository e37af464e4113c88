// Drover manages the node groups of self-managed Kubernetes clusters.
package main

import (
	"os"
	"runtime/debug"

	"github.com/drover-project/drover/internal/command/admin"
	"github.com/drover-project/drover/internal/command/cli"
	"github.com/drover-project/drover/internal/command/compose"
	"github.com/drover-project/drover/internal/command/demo"
	"github.com/drover-project/drover/internal/command/dev"
	"github.com/drover-project/drover/internal/command/doctor"
	"github.com/drover-project/drover/internal/command/health"
	"github.com/drover-project/drover/internal/command/onboard"
	"github.com/drover-project/drover/internal/command/serve"
)

// version is set in a release, by -ldflags='-X main.version=v1.2.3'. Other builds report the module's version.
var version string

func main() {
	if version == "" {
		version = "unknown"
		if build, ok := debug.ReadBuildInfo(); ok {
			version = build.Main.Version
		}
	}
	os.Exit(cli.Main(version, demo.Command(), dev.Command(version), onboard.InitCommand(), onboard.ImportCommand(), serve.Command(version),
		doctor.Command(), health.Command(), compose.Command(), admin.TokenCommand(), admin.SecretsCommand(), admin.BackupCommand(), admin.RestoreCommand()))
}
