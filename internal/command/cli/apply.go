package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/drover-project/drover/internal/command/cli/screen"
	"github.com/drover-project/drover/internal/config/protofile"
	"github.com/drover-project/drover/internal/group"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

type groupDocument = protofile.Document[*v1.NodeGroup]

func applyCommand() *cobra.Command {
	c := newCall(&cobra.Command{
		Use:   "apply -f FILE",
		Short: "Create groups, or change them to what their files say",
		Long: `Create each group in the files, or change the group of that name.

A file is YAML or JSON with any number of groups. It is the whole spec: what it
leaves out goes back to its default, except that a group keeps its version.
Nothing is applied unless every group in every file is valid. At a terminal, it
asks first if a group would lose over half of its nodes.`,
		Example: `  drover apply -f examples/groups/gpu.yaml --wait
  drover apply -f groups/ --dry-run
  drover get gpu -o yaml | sed s/cuda12.4/cuda12.8/ | drover apply -f -`,
	})
	paths := takesFiles(c.cmd)
	var dryRun dryRunFlag
	c.cmd.Flags().VarPF(&dryRun, "dry-run", "", "change nothing, and show what would change and whether nodes would be replaced or removed").NoOptDefVal = "true"
	c.canWait("the groups match their specs")
	confirm := c.asksFirst()
	return c.runs(func(ctx context.Context, _ []string) error {
		if dryRun.on && c.waits() {
			return errors.New("--dry-run changes nothing, so there is nothing to wait for; leave out --wait and --timeout")
		}
		var response *v1.ApplyResponse
		err := c.submit(ctx, *paths, func(groups []*v1.NodeGroup) (err error) {
			if !dryRun.on && confirm.applies() {
				if err := c.confirmShrinks(ctx, confirm, groups); err != nil {
					return err
				}
			}
			response, err = c.NodeGroups.Apply(ctx, &v1.ApplyRequest{ParentId: c.cluster, NodeGroups: groups, DryRun: dryRun.on})
			return err
		})
		if err != nil {
			return err
		}
		var groups []*awaited
		for _, result := range response.GetItems() {
			c.printResult(result, dryRun.on)
			groups = append(groups, &awaited{id: result.GetId(), name: result.GetName()})
		}
		var failure error
		if c.waits() {
			failure = c.await(ctx, groups...)
			for i, result := range response.GetItems() {
				result.Operation = groups[i].latest(result.GetOperation())
			}
		}
		return errors.Join(failure, c.show(response, func() {}))
	})
}

func (c *call) confirmShrinks(ctx context.Context, confirm confirmation, groups []*v1.NodeGroup) error {
	preview, err := c.NodeGroups.Apply(ctx, &v1.ApplyRequest{ParentId: c.cluster, NodeGroups: groups, DryRun: true})
	if err != nil {
		return err
	}
	var shrinks []string
	for _, result := range preview.GetItems() {
		shrinks = append(shrinks, majorShrink(result.GetName(), result.GetTargetNodeCount()+result.GetRemovedNodeCount(), result.GetTargetNodeCount())...)
	}
	return confirm.ask(ctx, shrinks...)
}

// dryRunFlag is a boolean that also takes kubectl's values. Each kind of dry run asks the server.
type dryRunFlag struct{ on bool }

func (f *dryRunFlag) String() string   { return strconv.FormatBool(f.on) }
func (f *dryRunFlag) Type() string     { return "bool" }
func (f *dryRunFlag) IsBoolFlag() bool { return true }

func (f *dryRunFlag) Set(value string) error {
	if f.on = slices.Contains([]string{"true", "server", "client"}, value); !f.on && value != "false" && value != "none" {
		return errors.New("use it without a value")
	}
	return nil
}

// submit reads the files and passes their groups to send. It returns every problem that the reader and the server find.
func (c *call) submit(ctx context.Context, paths []string, send func([]*v1.NodeGroup) error) error {
	err := c.sendIfValid(ctx, paths, send)
	if problems, _ := errors.AsType[protofile.Problems](err); slices.ContainsFunc(problems, func(p protofile.Problem) bool { return p.Field == "kind" }) {
		return fmt.Errorf("%w\nThis command takes node groups. A workload is for kubectl, or for `drover sim apply`", err)
	}
	return err
}

// sendIfValid sends faulty files only as a dry run, so that the server's objections are reported too.
func (c *call) sendIfValid(ctx context.Context, paths []string, send func([]*v1.NodeGroup) error) error {
	documents, problems, unread := c.readGroups(paths)
	faulty := unread != nil || len(problems) > 0
	if len(documents) == 0 {
		return cmp.Or(errors.Join(unread, problems.Err()), fmt.Errorf(
			"there is no group in %s; a group has metadata and spec, as in examples/groups/minimal.yaml", screen.Clean(strings.Join(paths, ", "))))
	}

	var groups []*v1.NodeGroup
	for _, document := range documents {
		groups = append(groups, document.Message)
	}
	var err error
	if faulty {
		_, err = c.NodeGroups.Apply(ctx, &v1.ApplyRequest{ParentId: c.cluster, NodeGroups: groups, DryRun: true})
	} else if err = send(groups); err == nil {
		return nil
	}
	refused := specErrors(err)
	for _, found := range refused {
		i := int(found.GetDocument())
		if i < 0 || i >= len(documents) {
			return err
		}
		if !documents[i].HasProblem(found.GetField()) {
			problems = append(problems, documents[i].Problem(found.GetField(), found.GetMessage()))
		}
	}
	switch {
	case len(refused) > 0 || err == nil:
		return errors.Join(unread, problems.Err())
	case faulty:
		return errors.Join(unread, problems.Err(), fmt.Errorf("the rest is unchecked: %w", c.explain(err)))
	default:
		return err
	}
}

// readGroups returns the groups that could be read, the problems in them, and an error for the files that could not be read.
func (c *call) readGroups(paths []string) (documents []groupDocument, problems protofile.Problems, unread error) {
	unread = c.readFiles(paths, func(name string, content io.Reader) error {
		read, err := protofile.Read[*v1.NodeGroup](name, content)
		documents = append(documents, read...)
		if found, ok := errors.AsType[protofile.Problems](err); ok {
			problems = append(problems, found...)
			return nil
		}
		return err
	})
	for _, document := range documents {
		if named := document.Message.GetMetadata().GetParentId(); c.cluster != "" && named != "" && named != c.cluster {
			message := fmt.Sprintf("the file says cluster %q, and --cluster says %q; make them agree, or leave one out", named, c.cluster)
			problems = append(problems, document.Problem("metadata.parent_id", message))
		}
		// Only a file can tell a maximum that was forgotten from one of zero.
		const maximum = "spec.autoscaling.max_node_count"
		if document.Message.GetSpec().GetAutoscaling() != nil && !document.Written(maximum) && !document.HasProblem(maximum) {
			problems = append(problems, document.Problem(maximum, "it is required, since without it the group would have no nodes; give the most that it may have"))
		}
	}
	return documents, problems, unread
}

func (c *call) printResult(result *v1.ApplyResult, dryRun bool) {
	c.printWarnings(result)
	if c.format != formatTable {
		return
	}
	outcome, replaced := strings.ToLower(result.GetOutcome().String()), "will"
	if dryRun {
		outcome, replaced = "would be "+outcome+" (dry run)", "would"
	}
	c.stdout.Linef("%s %s", result.GetName(), outcome)
	if result.GetOutcome() != v1.ApplyResult_UPDATED {
		return
	}
	c.printChanges(result)
	removed := result.GetRemovedNodeCount()
	if removed > 0 {
		c.stdout.Linef("  %s %s be removed, leaving %d", group.Plural(removed, "node"), replaced, result.GetTargetNodeCount())
	}
	if count := result.GetReplacedNodeCount(); count > 0 {
		c.stdout.Linef("  %s %s be replaced", group.Plural(count, "node"), replaced)
	} else if removed == 0 {
		c.stdout.Linef("  no node %s be replaced", replaced)
	}
}

func (c *call) printWarnings(result *v1.ApplyResult) {
	for _, warning := range result.GetWarnings() {
		c.stderr.Linef("warning: %s: %s", result.GetName(), warning)
	}
}

func (c *call) printChanges(result *v1.ApplyResult) {
	for _, change := range result.GetChanges() {
		c.stdout.Linef("  %s: %s -> %s", change.GetField(), cmp.Or(change.GetBefore(), "(unset)"), cmp.Or(change.GetAfter(), "(unset)"))
	}
}
