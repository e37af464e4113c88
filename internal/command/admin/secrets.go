package admin

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/drover-project/drover/internal/command/cli"
	"github.com/drover-project/drover/internal/command/dial"
	"github.com/drover-project/drover/internal/config"
	"github.com/drover-project/drover/internal/store/secrets"
)

// SecretsCommand returns `drover secrets`.
func SecretsCommand() *cobra.Command {
	newKey := &cobra.Command{
		Use: "new-key", Short: "Print a new key for secrets.key_files", Args: cli.Takes(0, 0),
		Example: "  (umask 077; drover secrets new-key > new.key)",
		RunE: func(command *cobra.Command, _ []string) error {
			_, err := fmt.Fprint(command.OutOrStdout(), secrets.GenerateKey())
			return err
		},
	}
	rotate := &cobra.Command{
		Use: "rotate --config FILE", Short: "Encrypt all user data with the first key", Args: cli.Takes(0, 0),
		Long: "Encrypt all user data with the first of secrets.key_files, so that the others can be removed. No node is replaced.\n" +
			"Every api and provisioner must have that key already.",
	}
	stores := addStoreFlags(rotate)
	rotate.RunE = func(command *cobra.Command, _ []string) error { return rotateSecrets(command, stores) }
	return cli.Parent(&cobra.Command{Use: "secrets", Short: "Make and rotate the keys that encrypt user data"}, newKey, rotate)
}

func rotateSecrets(command *cobra.Command, stores *storeFlags) error {
	settings, err := config.Load(stores.config)
	if err != nil {
		return err
	}
	keys, err := secrets.ReadKeys(settings.GetSecrets().GetKeyFiles())
	if err != nil {
		return err
	}
	js, disconnect, err := dial.Log(command.Context(), dial.LogOptions{Config: settings, DataDir: stores.dataDir, Name: "drover-secrets"})
	if err != nil {
		return err
	}
	defer disconnect()
	rotated, total, err := secrets.Rotate(command.Context(), js, keys)
	if err == nil {
		_, err = fmt.Fprintf(command.OutOrStdout(), "%d of %d secrets needed the new key, and all have it now\n", rotated, total)
	}
	return err
}
