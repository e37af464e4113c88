package admin

import (
	"errors"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/drover-project/drover/internal/command/cli"
	"github.com/drover-project/drover/internal/command/cli/screen"
	"github.com/drover-project/drover/internal/command/dial"
	"github.com/drover-project/drover/internal/config"
	"github.com/drover-project/drover/internal/group"
	"github.com/drover-project/drover/internal/platform/files"
	"github.com/drover-project/drover/internal/store/backup"
)

// standardStream is the name of a file that stands for standard input or output.
const standardStream = "-"

// BackupCommand returns `drover backup`.
func BackupCommand() *cobra.Command {
	command := &cobra.Command{
		Use: "backup FILE --config FILE", Short: "Copy the log and the encrypted user data to a file", Args: cli.Takes(1, 1),
		Long: "Copy the log, the encrypted user data and the ssh pools' claims to a file, or with - to standard output.\n" +
			"Drover may run meanwhile. The keys of secrets.key_files are not in the file: keep them too.",
		Example: "  drover backup drover.backup --config drover.yaml\n  drover backup drover.backup --config drover.yaml --data-dir /var/lib/drover\n" +
			"  drover backup - --config drover.yaml | ssh vault 'cat > drover.backup'",
	}
	stores := addStoreFlags(command)
	withoutHistory := command.Flags().Bool("without-history", false, "back up the groups as they are, and none of their commits; for a log that has a hole")
	command.RunE = func(command *cobra.Command, args []string) error {
		return takeBackup(command, stores, args[0], *withoutHistory)
	}
	return command
}

func takeBackup(command *cobra.Command, stores *storeFlags, file string, withoutHistory bool) error {
	if file == standardStream && screen.IsTerminal(command.OutOrStdout()) {
		return errors.New("a backup is no text for a terminal; redirect it to a file, and leave -t out of `kubectl exec` or give -T to `docker compose exec`")
	}
	settings, err := config.Load(stores.config)
	if err != nil {
		return err
	}
	var contents *backup.Contents
	// Connect only after the file is open, and disconnect before it is renamed: while connected to a data directory, root has
	// only the rights of the directory's owner.
	take := func(out io.Writer) error {
		js, disconnect, err := dial.Log(command.Context(), dial.LogOptions{Config: settings, DataDir: stores.dataDir, Name: "drover-backup"})
		if err != nil {
			return err
		}
		defer disconnect()
		source := backup.Source{Installation: settings.GetInstallation(), Release: command.Root().Version, WithoutHistory: withoutHistory}
		contents, err = backup.Take(command.Context(), js, source, out)
		return err
	}
	if file == standardStream {
		err = take(command.OutOrStdout())
	} else {
		err = files.WriteOutput(file, take)
	}
	if err != nil {
		return err
	}
	notes := screen.NewPrinter(command.ErrOrStderr())
	printWarnings(notes, contents)
	notes.Linef("backed up %s", summaryOf(contents))
	return nil
}

func printWarnings(notes *screen.Printer, contents *backup.Contents) {
	for _, warning := range contents.Warnings() {
		notes.Linef("warning: %s", warning)
	}
}

func summaryOf(c *backup.Contents) string {
	return fmt.Sprintf("%s, %s and %s", group.Plural(len(c.Groups()), "group"), group.Plural(int64(c.Commits), "commit"), group.Plural(c.Secrets(), "secret"))
}
