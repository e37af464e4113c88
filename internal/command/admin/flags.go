package admin

import (
	"github.com/spf13/cobra"

	"github.com/drover-project/drover/internal/command/dial"
)

// storeFlags say where Drover's stores are.
type storeFlags struct{ config, dataDir string }

// addStoreFlags gives a command --config and --data-dir, and returns where their values go.
func addStoreFlags(command *cobra.Command) *storeFlags {
	f := &storeFlags{}
	command.Flags().StringVar(&f.config, "config", "", "the configuration file")
	command.Flags().StringVar(&f.dataDir, "data-dir", "", dial.DataDirUsage)
	_ = command.MarkFlagRequired("config")
	_ = command.MarkFlagDirname("data-dir")
	return f
}
