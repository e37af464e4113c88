// Package history shows a group as it was after any of its commits.
package history

import (
	"fmt"
	"slices"
	"strings"

	"github.com/drover-project/drover/internal/explain/cost"
	"github.com/drover-project/drover/internal/group"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

const (
	kindsInSummary = 3
	summaryLength  = 400
)

// Point returns the counts of g, which is the state after the commit.
func Point(g *group.Group, commit *v1.Commit) *v1.TimelinePoint {
	return pointOf(g, commit, g.Counts())
}

func pointOf(g *group.Group, commit *v1.Commit, counts group.Counts) *v1.TimelinePoint {
	surge, unavailable := g.Strategy.Limits(counts.Target)
	return &v1.TimelinePoint{
		Version: commit.GetVersion(),
		Time:    commit.GetTime(),
		Author:  group.Author(commit),
		ByUser:  commit.GetService() == "",
		Summary: Summary(commit),

		TargetNodeCount:    int64(counts.Target),
		NodeCount:          int64(counts.Nodes),
		ReadyNodeCount:     int64(counts.Ready),
		AvailableNodeCount: int64(counts.Available),
		OutdatedNodeCount:  int64(counts.Outdated),
		LeastAvailable:     int64(max(0, counts.Target-g.WantedSpares()-unavailable)),
		MostNodes:          int64(counts.Target + surge),
	}
}

// recount returns the counts of after. Where the commit names all the nodes that it changes, it looks only at those.
func recount(before, after *group.Group, counts group.Counts, commit *v1.Commit) group.Counts {
	var names []string
	for _, event := range commit.GetEvents() {
		if event.GetNode() == "" {
			return after.Counts()
		}
		names = append(names, event.GetNode())
	}
	slices.Sort(names)
	names = slices.Compact(names)
	was, is := countsOf(before, names), countsOf(after, names)
	return group.Counts{
		Target: is.Target, Nodes: counts.Nodes + is.Nodes - was.Nodes, Ready: counts.Ready + is.Ready - was.Ready,
		Available: counts.Available + is.Available - was.Available, Outdated: counts.Outdated + is.Outdated - was.Outdated,
	}
}

func countsOf(g *group.Group, names []string) group.Counts {
	var part []*group.Node
	for _, name := range names {
		if n := g.Node(name); n != nil {
			part = append(part, n)
		}
	}
	return g.WithNodes(part).Counts()
}

// Moment returns g, which is the state after the commit, with its nodes. The result shares memory with g, and must not
// be changed. Its spec has the id of the user data, and never the text. Its cost has no prices, since the log has none.
func Moment(g *group.Group, commit *v1.Commit) *v1.Moment { return momentOf(g, Point(g, commit)) }

func momentOf(g *group.Group, point *v1.TimelinePoint) *v1.Moment {
	moment := &v1.Moment{Point: point, NodeGroup: g.Resource(), Deleted: g.Deleted}
	moment.NodeGroup.Status.Cost = cost.Of(g)
	for _, n := range slices.SortedFunc(slices.Values(g.Nodes), group.ByAge) {
		moment.Nodes = append(moment.Nodes, g.NodeResource(n))
	}
	return moment
}

// Summary says in one short line what a commit holds. The first event of a type stands for the others.
func Summary(commit *v1.Commit) string {
	if len(commit.GetEvents()) == 0 {
		return "the history starts here, because the commits up to this one were trimmed"
	}
	var firsts []*v1.Event
	counts := map[string]int{}
	for _, event := range commit.GetEvents() {
		kind := group.TypeOf(event)
		if counts[kind]++; counts[kind] == 1 {
			firsts = append(firsts, event)
		}
	}
	var parts []string
	lastSubject, left := "", len(commit.GetEvents())
	for _, event := range firsts[:min(len(firsts), kindsInSummary)] {
		count, subject, text := counts[group.TypeOf(event)], event.GetNode(), group.Describe(event)
		if count > 1 && subject != "" {
			subject += fmt.Sprintf(" and %d more", count-1)
		}
		if subject != "" && subject != lastSubject {
			text = subject + ": " + text
		}
		parts, lastSubject, left = append(parts, text), subject, left-count
	}
	if left > 0 {
		parts = append(parts, fmt.Sprintf("and %d more", left))
	}
	summary := strings.Join(parts, "; ")
	if cut := fmt.Sprintf("%.*s", summaryLength, summary); len(cut) < len(summary) {
		return cut + "…"
	}
	return summary
}
