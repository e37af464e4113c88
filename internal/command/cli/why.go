package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/drover-project/drover/internal/command/cli/screen"
	"github.com/drover-project/drover/internal/explain/replay"
	"github.com/drover-project/drover/internal/explain/why"
	"github.com/drover-project/drover/internal/store/export"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

func whyCommand() *cobra.Command {
	c := newCall(&cobra.Command{
		Use:   "why NODE | pod/NAMESPACE/NAME",
		Short: "Explain why a node came, went or stays, or why a pod has none",
		Long: `Explain a node from its group's log, even after the node or the group is
deleted: first the answer, then what it waits for and what you can do, then
the chain of causes. With -f it reads a file from "drover export", and needs
no server.

For a pod, it says what the scheduler answers and what each group does for it.`,
		Example: `  drover why training-4f2ka-9xw3mb
  drover why training-4f2ka-9xw3mb -f training.jsonl
  drover why training-4f2ka-9xw3mb -o json | jq -r .summary
  drover why pod/research/trainer-0`,
		Args: Takes(1, 1),
	})
	file := c.cmd.Flags().StringP("filename", "f", "", "read the history from this `file` of \"drover export\", or - for standard input")
	version := c.cmd.Flags().Uint64("at-version", 0, "explain the node as it was at this `version` of its group's log (default: the latest)")
	completeFlag(c.cmd, "at-version", cobra.NoFileCompletions)
	c.cmd.ValidArgsFunction = firstArgument(c.completion(c.nodeNames))
	return c.runs(func(ctx context.Context, args []string) (err error) {
		if strings.Contains(args[0], "/") {
			return c.whyPod(ctx, args[0])
		}
		var explanation *v1.Explanation
		question := why.Question{Node: args[0], Version: *version}
		if _, offset := time.Now().Zone(); c.format == formatTable {
			question.UTCOffset = int32(offset)
		}
		fromFile := c.cmd.Flags().Changed("filename")
		if fromFile {
			err = c.readFile(*file, func(name string, content io.Reader) (err error) {
				if explanation, err = c.explainFromExport(question, content); err != nil {
					return fmt.Errorf("%s: %s", name, screen.Clean(err.Error()))
				}
				return nil
			})
		} else {
			explanation, err = c.Why.Why(ctx, &v1.WhyRequest{ParentId: c.cluster, Name: args[0], Version: *version, UtcOffsetSeconds: question.UTCOffset})
		}
		if err != nil {
			return err
		}
		return c.show(explanation, func() { c.printExplanation(explanation, !fromFile && *version == 0) })
	})
}

func (c *call) whyPod(ctx context.Context, subject string) error {
	parts := strings.Split(subject, "/")
	if len(parts) != 3 || !slices.Contains([]string{"pod", "pods", "po"}, strings.ToLower(parts[0])) {
		return fmt.Errorf("%.80q is neither a node nor a pod; write a node's name, or pod/NAMESPACE/NAME", subject)
	}
	if c.cmd.Flags().Changed("filename") || c.cmd.Flags().Changed("at-version") {
		return errors.New("a pod is explained as it is now, from the cluster; leave out -f and --at-version")
	}
	explanation, err := c.Why.WhyPod(ctx, &v1.WhyPodRequest{ParentId: c.cluster, Namespace: parts[1], Name: parts[2]})
	if err != nil {
		return err
	}
	return c.show(explanation, func() { c.printExplanation(explanation, true) })
}

func (c *call) explainFromExport(question why.Question, content io.Reader) (*v1.Explanation, error) {
	reader, err := export.NewReader(content)
	if err != nil {
		return nil, err
	}
	if question.Version == 0 {
		question.Now = reader.ExportedAt
	}
	var last replay.Record
	explanation, err := why.Explain(question, func(yield func(replay.Record, error) bool) {
		for record, err := range reader.Records() {
			if record.Altered {
				c.stderr.Linef("warning: line %d was changed after the export", record.Line)
			}
			if last = record; !yield(record, err) {
				return
			}
		}
	})
	_, unknown := errors.AsType[*why.UnknownError](err)
	switch reached := last.Commit.GetVersion(); {
	case err != nil && !unknown && last.Commit != nil:
		return nil, &replay.LineError{Line: last.Line, Err: err}
	case err == nil && reached < question.Version:
		return nil, fmt.Errorf("there is no version %d; use 1 to %d", question.Version, reached)
	default:
		return explanation, err
	}
}

// printExplanation counts down to the ends of the waits only if the explanation is of the present.
func (c *call) printExplanation(e *v1.Explanation, present bool) {
	c.printLines(e.GetSummarySentences())
	if len(e.GetWaitingFor()) > 0 {
		c.heading("Waiting for")
		for _, wait := range e.GetWaitingFor() {
			line := screen.Wait(wait)
			if present {
				line = c.clock.Wait(wait)
			}
			c.stdout.Linef("%s%s", indent, line)
		}
	}
	var day string
	for _, step := range e.GetSteps() {
		at := step.GetTime().AsTime().In(time.Local)
		if today := at.Format("Monday 2006-01-02 (MST)"); today != day {
			day = today
			c.heading(day)
		}
		c.stdout.Linef("%s%s  %s", indent, at.Format(time.TimeOnly), step.GetMessage())
	}
}
