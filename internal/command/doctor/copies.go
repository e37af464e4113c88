package doctor

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/drover-project/drover/internal/group"
	"github.com/drover-project/drover/internal/store/eventlog"
)

// copiesTimeout lets each copy of a long log be read whole.
const copiesTimeout = 10 * time.Minute

// checkCopies returns the servers that hold a copy.
func (d *doctor) checkCopies(ctx context.Context, log *eventlog.Log) (servers []string) {
	var copies []eventlog.Copy
	d.checkWithin(ctx, copiesTimeout, "copies", func(ctx context.Context) (_ string, err error) {
		if copies, err = log.ReadCopies(ctx); err != nil {
			return "", err
		}
		return judgeCopies(copies)
	})
	var skewed []string
	for _, c := range copies {
		if servers = append(servers, c.Server); c.Err == nil && c.ClockAhead.Abs() > group.TolerableSkew {
			skewed = append(skewed, fmt.Sprintf("that of NATS server %s is %s this machine's", c.Server, aheadOrBehind(c.ClockAhead)))
		}
	}
	if len(skewed) > 0 {
		d.check(ctx, "clock", func(context.Context) (string, error) {
			return "", warn("%s; every deadline goes by the server that leads the log, so see that the servers' clocks are right", strings.Join(skewed, ", and "))
		})
	}
	return servers
}

func aheadOrBehind(ahead time.Duration) string {
	if ahead < 0 {
		return group.RoughDuration(-ahead) + " behind"
	}
	return group.RoughDuration(ahead) + " ahead of"
}

func judgeCopies(copies []eventlog.Copy) (string, error) {
	var (
		whole            []eventlog.Copy
		problems, unread []string
	)
	for _, c := range copies {
		if c.Err == nil && c.Missing == 0 {
			whole = append(whole, c)
		}
	}
	for _, c := range copies {
		alike := len(slices.DeleteFunc(slices.Clone(whole), func(other eventlog.Copy) bool { return other.Digest != c.Digest }))
		switch {
		case c.Err != nil:
			unread = append(unread, fmt.Sprintf("the one on %s can't be read: %v", c.Server, c.Err))
		case c.Missing > 0:
			problems = append(problems, fmt.Sprintf("the one on %s lacks %s, from sequence %d; %s",
				c.Server, group.Plural(int64(c.Missing), "commit"), c.FirstMissing, howToMend(c, len(whole), len(copies))))
		case 2*alike <= len(whole):
			problems = append(problems, fmt.Sprintf("the one on %s has other commits than most; if those agree, %s", c.Server, howToMend(c, len(whole), len(copies))))
		}
	}
	switch {
	case len(problems) > 0:
		return "", errors.New(strings.Join(append(problems, unread...), "\n"))
	case len(unread) > 0:
		return "", warn("%s", strings.Join(unread, "\n"))
	case len(copies) == 1:
		return "the log has no hole", nil
	default:
		return fmt.Sprintf("all %d are whole, and the same", len(copies)), nil
	}
}

func howToMend(damaged eventlog.Copy, whole, all int) string {
	if whole == 0 && all > 1 {
		return "no copy that could be read is whole, so bring back any that is away, or `drover restore` a backup"
	}
	if whole == 0 {
		return "`drover restore` a backup; if you have none, `drover backup --without-history` makes one of what can be read"
	}
	steps := fmt.Sprintf("stop %s, delete the folder jetstream/ACCOUNT/streams/%s in its store_dir, and start it again to have it copied", damaged.Server, eventlog.Stream)
	if damaged.Leads {
		return "it leads, so the others elect a leader when you " + steps
	}
	return steps
}
