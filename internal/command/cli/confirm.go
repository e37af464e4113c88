package cli

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/drover-project/drover/internal/command/cli/screen"

	"github.com/drover-project/drover/internal/group"
)

// confirmation asks a user at a terminal before a change that is hard to take back. A script is never asked.
type confirmation struct {
	call *call
	yes  *bool
}

// asksFirst gives the command the flag --yes.
func (c *call) asksFirst() confirmation {
	return confirmation{c, c.cmd.Flags().BoolP("yes", "y", false, "don't ask for confirmation at a terminal")}
}

func (q confirmation) applies() bool { return !*q.yes && screen.IsTerminal(q.call.cmd.InOrStdin()) }

// ask fails unless the user agrees to all of these.
func (q confirmation) ask(ctx context.Context, consequences ...string) error {
	if !q.applies() || len(consequences) == 0 {
		return nil
	}
	cmd := q.call.cmd
	cmd.PrintErr(screen.Clean(strings.Join(consequences, " ")), " Go on? [y/N] ")
	answer := make(chan string, 1)
	go func() {
		line, _ := bufio.NewReader(cmd.InOrStdin()).ReadString('\n')
		answer <- strings.ToLower(strings.TrimSpace(line))
	}()
	select {
	case word := <-answer:
		if word == "y" || word == "yes" {
			return nil
		}
	case <-ctx.Done():
	}
	return errors.New("nothing was changed; --yes skips the question")
}

// majorShrink returns what to ask about a change of a group's target that removes over half of its nodes, and otherwise nothing.
func majorShrink(name string, from, to int64) []string {
	if (from-to)*2 <= from {
		return nil
	}
	return []string{fmt.Sprintf("This removes %d of the %s of %s.", from-to, group.Plural(from, "node"), name)}
}
