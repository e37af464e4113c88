package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/drover-project/drover/internal/command/cli/screen"
	"github.com/drover-project/drover/internal/explain/history"
	"github.com/drover-project/drover/internal/explain/replay"
	"github.com/drover-project/drover/internal/group"
	"github.com/drover-project/drover/internal/store/export"
)

// replayRun is one run of `drover replay`.
type replayRun struct {
	*call

	at, config, dataDir   string
	step, verify, rebuild bool

	moment replay.Moment
	// header is empty for a live group.
	header export.Header
}

func replayCommand() *cobra.Command {
	r := &replayRun{call: newCall(&cobra.Command{
		Use:   "replay FILE|NAME",
		Short: "Go through a group's history, and check it",
		Long: `Show a group's history commit by commit, with its counts after each. A replay
changes nothing, and a file of "drover export" needs no server.

The argument is a file if it is - or has a slash. With --server or --cluster
anything else is a group's name. Without them, so is whatever neither ends in
.jsonl nor is a file here.

--verify exits with 1 if a commit breaks an invariant, or if this release's
scheduler would have decided otherwise.`,
		Example: `  drover replay training.jsonl
  drover replay training.jsonl --at 120
  drover replay training --at 2026-12-24T03:10
  drover replay training.jsonl --step
  drover replay training.jsonl --verify
  drover replay --rebuild-status --config drover.yaml`,
	})}
	flags := r.cmd.Flags()
	flags.StringVar(&r.at, "at", "", "show the group as it was at this `version or time`, such as 120, 03:10, 2026-12-24T03:10Z, or 90m for that long ago")
	flags.BoolVar(&r.step, "step", false, "move back and forth through the history, from its start or from --at")
	flags.BoolVar(&r.verify, "verify", false, "check the invariants, and make the scheduler's decisions again")
	flags.BoolVar(&r.rebuild, "rebuild-status", false, "write every group's counts from the log to Redis again; needs --config, and no argument")
	flags.StringVar(&r.config, "config", "", "the services' configuration `file`, for --rebuild-status")
	flags.StringVar(&r.dataDir, "data-dir", "", "the data `folder` of 'drover serve all', for --rebuild-status with redis and without nats")
	completeFlag(r.cmd, "at", cobra.NoFileCompletions)
	r.cmd.Args, r.cmd.RunE = r.checkUsage, r.run
	r.cmd.ValidArgsFunction = firstArgument(func(cmd *cobra.Command, args []string, typed string) ([]cobra.Completion, cobra.ShellCompDirective) {
		names, _ := r.completion(r.groupNames)(cmd, args, typed)
		return names, cobra.ShellCompDirectiveDefault
	})
	return r.cmd
}

func (r *replayRun) checkUsage(cmd *cobra.Command, args []string) (err error) {
	hasAt := cmd.Flags().Changed("at")
	switch {
	case r.rebuild:
		for _, flag := range []string{"at", "step", "verify", "server", "cluster", "token-file", "ca-file"} {
			if cmd.Flags().Changed(flag) {
				return usageError(cmd, "--%s does not go with --rebuild-status", flag)
			}
		}
		if len(args) > 0 || r.config == "" {
			return usageError(cmd, "--rebuild-status is for all groups, so it takes --config FILE and no argument")
		}
		return nil
	case cmd.Flags().Changed("config"):
		return usageError(cmd, "--config is only for --rebuild-status")
	case cmd.Flags().Changed("data-dir"):
		return usageError(cmd, "--data-dir is only for --rebuild-status")
	case r.verify && (r.step || hasAt):
		return usageError(cmd, "--verify checks the whole history, so leave out --at and --step")
	case r.step && len(args) == 1 && args[0] == "-":
		return usageError(cmd, "--step reads its moves from standard input, so the history has to be in a file")
	case hasAt:
		if r.moment, err = parsePast(r.at, time.Now()); err != nil {
			return fmt.Errorf("--at %w", err)
		}
	}
	return Takes(1, 1)(cmd, args)
}

func (r *replayRun) run(cmd *cobra.Command, args []string) error {
	r.stdout, r.stderr = screen.NewPrinter(cmd.OutOrStdout()), screen.NewPrinter(cmd.ErrOrStderr())
	var err error
	switch ctx := cmd.Context(); {
	case r.rebuild:
		return cmp.Or(r.rebuildStatus(ctx), r.stdout.Err())
	case r.isFile(args[0]):
		err = r.replayFile(ctx, args[0])
	default:
		if err = r.connect(); err == nil {
			err = r.explain(r.replay(r.liveHistory(ctx, args[0])))
		}
	}
	if err != nil {
		// It may quote the history, whose text must not forge a line.
		return errors.New(screen.Clean(err.Error()))
	}
	return r.stdout.Err()
}

func (r *replayRun) isFile(argument string) bool {
	if argument == "-" || strings.ContainsAny(argument, `/\`) {
		return true
	}
	if r.cmd.Flags().Changed("server") || r.cmd.Flags().Changed("cluster") {
		return false
	}
	info, err := os.Stat(argument)
	return err == nil && !info.IsDir() || strings.HasSuffix(strings.ToLower(argument), "."+exportExtension)
}

func (r *replayRun) replayFile(ctx context.Context, path string) error {
	if _, err := os.Stat(path); err != nil && path != "-" {
		return fmt.Errorf("%s: %w; name a file of `drover export`, or a group", screen.Clean(path), errors.Unwrap(err))
	}
	return r.readFile(path, func(name string, content io.Reader) error {
		file, err := export.NewReader(content)
		if err == nil {
			r.header = file.Header
			err = r.replayRecords(ctx, file.Records())
		}
		if _, byLine := errors.AsType[*replay.LineError](err); byLine {
			return fmt.Errorf("%s: %w", name, err)
		}
		return err
	})
}

// replayRecords replays altered lines as they are, and then fails. For --verify each is a finding.
func (r *replayRun) replayRecords(ctx context.Context, records replay.History) error {
	var firstAltered, altered int
	err := r.replay(func(yield func(replay.Record, error) bool) {
		for record, err := range records {
			if ctx.Err() != nil {
				err = errors.New("interrupted")
			}
			if record.Altered && !r.verify {
				firstAltered, altered = cmp.Or(firstAltered, record.Line), altered+1
			}
			if !yield(record, err) || err != nil {
				return
			}
		}
	})
	if altered == 0 {
		return err
	}
	cause := fmt.Errorf("the line does not match its checksum, so it was edited or damaged after the export (%s in all); --verify lists them", group.Plural(altered, "such line"))
	if err != nil {
		cause = fmt.Errorf("the line does not match its checksum, which may be the cause of this: %w", err)
	}
	return &replay.LineError{Line: firstAltered, Err: cause}
}

func (r *replayRun) replay(commits replay.History) error {
	switch {
	case r.verify:
		return r.verifyHistory(commits)
	case r.step:
		return r.stepThrough(commits)
	case r.at != "":
		return r.showAt(commits)
	default:
		return r.showTimeline(commits)
	}
}

func (r *replayRun) showTimeline(commits replay.History) error {
	table := r.stdout.Table("VERSION", "TIME", "BY", "TARGET", "NODES", "READY", "AVAILABLE", "OUTDATED", "WHAT HAPPENED")
	table.Reserve(2, len("provisioner"))
	for step, err := range replay.Steps(commits) {
		if err != nil {
			return err
		}
		err := step.Try(func() error {
			p := history.Point(step.Group, step.Commit)
			if r.format != formatTable {
				return r.showItem(p)
			}
			table.Row(p.GetVersion(), preciseTime(step.Time()), p.GetAuthor(), p.GetTargetNodeCount(), p.GetNodeCount(),
				p.GetReadyNodeCount(), p.GetAvailableNodeCount(), p.GetOutdatedNodeCount(), p.GetSummary())
			table.Flush()
			return nil
		})
		if err = cmp.Or(r.stdout.Err(), err); err != nil {
			return err
		}
	}
	return nil
}

func preciseTime(at time.Time) string { return at.In(time.Local).Format(eventTime) }
