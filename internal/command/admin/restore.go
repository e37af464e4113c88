package admin

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/drover-project/drover/internal/command/cli"
	"github.com/drover-project/drover/internal/command/cli/screen"
	"github.com/drover-project/drover/internal/command/dial"
	"github.com/drover-project/drover/internal/config"
	configv1 "github.com/drover-project/drover/internal/gen/config/v1"
	"github.com/drover-project/drover/internal/store/backup"
	"github.com/drover-project/drover/internal/store/datadir"
	"github.com/drover-project/drover/internal/store/eventlog"
	"github.com/drover-project/drover/internal/store/secrets"
)

const afterRestore = `Every group is on hold: Drover adds, drains, repairs and deletes nothing in it. Once the services run:
  1. drover apply -f FILES       the current files, also of groups that were made after the backup
  2. drover describe NAME        shows the machines that were adopted, and what resuming would do
  3. drover rollout resume NAME  or drover delete NAME, if it was deleted after the backup`

type restoreFlags struct{ overwrite, dryRun bool }

// RestoreCommand returns `drover restore`.
func RestoreCommand() *cobra.Command {
	var f restoreFlags
	command := &cobra.Command{
		Use: "restore FILE --config FILE", Short: "Replace the log with a backup, and put every group on hold", Args: cli.Takes(1, 1),
		Long: "Check a backup, from a file or with - from standard input, and then replace the log with it.\n" +
			"Services that run wait for it and then exit, to be started again.\n\n" + afterRestore,
		Example: "  drover restore drover.backup --config drover.yaml --dry-run\n  drover restore drover.backup --config drover.yaml --data-dir /var/lib/drover\n" +
			"  drover restore - --config drover.yaml < drover.backup",
	}
	stores := addStoreFlags(command)
	command.Flags().BoolVar(&f.overwrite, "overwrite-log", false, "go ahead although the log has commits, which are then lost for good")
	command.Flags().BoolVar(&f.dryRun, "dry-run", false, "only check the file against the configuration and its keys; NATS is not needed")
	command.RunE = func(command *cobra.Command, args []string) error { return restore(command, stores, args[0], f) }
	return command
}

func restore(command *cobra.Command, stores *storeFlags, file string, f restoreFlags) error {
	settings, err := config.Load(stores.config)
	if err != nil {
		return err
	}
	newDir, err := checkDataDir(settings, stores.dataDir)
	if err != nil {
		return err
	}
	target := backup.Target{Overwrite: f.overwrite}
	target.Installation, target.Replicas = settings.GetInstallation(), int(settings.GetNats().GetReplicas())
	if target.Keys, err = secrets.ReadKeys(settings.GetSecrets().GetKeyFiles()); err != nil {
		return err
	}
	in, err := openRereadable(file, command.InOrStdin())
	if err != nil {
		return err
	}
	defer in.close()
	contents, err := backup.Verify(in.first, target)
	if err != nil {
		return fmt.Errorf("%s: %w", in.name, err)
	}
	out, notes := screen.NewPrinter(command.OutOrStdout()), screen.NewPrinter(command.ErrOrStderr())
	printWarnings(notes, contents)
	for _, g := range contents.Groups() {
		if !slices.ContainsFunc(settings.GetClusters(), func(c *configv1.Cluster) bool { return c.GetName() == g.Cluster }) {
			notes.Linef("warning: %s is in cluster %s, which the configuration does not have", g.Name, g.Cluster)
		}
	}
	if newDir {
		notes.Linef("note: %s holds no log yet; if Drover runs on another folder, this is the wrong --data-dir", stores.dataDir)
	}
	if f.dryRun {
		report(out, "would restore", contents)
		return out.Err()
	}

	js, disconnect, err := dial.Log(command.Context(), dial.LogOptions{Config: settings, DataDir: stores.dataDir, Name: "drover-restore", Create: true})
	if err != nil {
		return err
	}
	// Disconnecting makes the running services exit, so it waits until the report is printed.
	defer disconnect()
	if err = contents.Restore(command.Context(), js, in.second(), target); errors.Is(err, eventlog.ErrNotEmpty) {
		return fmt.Errorf("%w; to lose them, run `drover backup` first, and then this with --overwrite-log", err)
	}
	if err != nil {
		return err
	}
	report(out, "restored", contents)
	out.Raw(afterRestore + "\n")
	return out.Err()
}

// checkDataDir lets a dry run find a wrong --data-dir too. It reports whether the restore would start a new one.
func checkDataDir(settings *configv1.Config, path string) (isNew bool, err error) {
	if path == "" {
		return false, nil
	}
	err = cmp.Or(dial.CheckDataDir(settings, path), datadir.Check(path, settings.GetInstallation()))
	if errors.Is(err, datadir.ErrNoLog) {
		return true, nil
	}
	return false, err
}

func report(out *screen.Printer, verb string, contents *backup.Contents) {
	out.Linef("%s %s from %s", verb, summaryOf(contents), contents.Time.UTC().Format(time.RFC3339))
	table := out.Table("CLUSTER", "GROUP", "TARGET", "NODES", "REVISION")
	for _, g := range contents.Groups() {
		table.Row(g.Cluster, g.Name, g.Target(), g.Counts().Nodes, g.Current().Number)
	}
	table.Flush()
}
