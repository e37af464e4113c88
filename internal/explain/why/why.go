// Package why explains a node from its group's commits. It is pure, and gives no cause that the commits don't show.
package why

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/drover-project/drover/internal/explain/replay"
	"github.com/drover-project/drover/internal/group"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

// Question says what to explain.
type Question struct {
	Node string
	// Version is the last commit to read, or 0 for all.
	Version uint64
	// Now is the time up to which current waits are measured. The default is the time of the last commit that is read.
	Now time.Time
	// UTCOffset is how far east of UTC the times in sentences are spelled, in seconds.
	UTCOffset int32
}

// Explain reads a group's history, or the parts of it that bear on the node. It fails with *UnknownError if none of them
// has the node.
func Explain(q Question, history replay.History) (*v1.Explanation, error) {
	s := &story{name: q.Node, zone: time.UTC, causes: causes{byNode: map[string]*nodeCauses{}}}
	if q.UTCOffset != 0 {
		s.zone = time.FixedZone("", int(q.UTCOffset))
	}
	var start *v1.Commit
	for record, err := range history {
		if record.State != nil && !record.Skipped {
			start = record.Commit
		}
		if err == nil {
			err = replay.Step{}.Try(func() error { return s.read(record) })
		}
		if err != nil {
			return nil, err
		}
		if q.Version != 0 && record.Commit.GetVersion() >= q.Version {
			break
		}
	}
	if s.steps.empty() || q.Version != 0 && q.Version < start.GetVersion() {
		unknown := &UnknownError{Question: q, Similar: s.similar, Start: start}
		if s.group != nil {
			unknown.Group = s.group.Name
		}
		return nil, unknown
	}
	explanation := s.explanation(group.Later(q.Now, s.last.at()))
	if start != nil {
		AddToSummary(explanation, fmt.Sprintf("The group's history starts at %s (version %d), because the commits before that were trimmed",
			s.last.formatTime(start.GetTime().AsTime()), start.GetVersion()))
	}
	return explanation, nil
}

// UnknownError means that the group's history doesn't have the node.
type UnknownError struct {
	Question

	Group string
	// Similar are names that it has had.
	Similar []string
	// Start is the commit from which the history starts, if it was trimmed.
	Start *v1.Commit
}

func (e *UnknownError) Error() string {
	text := fmt.Sprintf("group %s has never had a node %.80q", e.Group, e.Node)
	if e.Version != 0 {
		text = fmt.Sprintf("group %s had no node %.80q up to version %d", e.Group, e.Node, e.Version)
	}
	if e.Start != nil {
		text = fmt.Sprintf("the history of group %s has no node %.80q, but %s", e.Group, e.Node, replay.WhereItStarts(e.Start))
	}
	if len(e.Similar) > 0 {
		return text + "; did you mean " + strings.Join(e.Similar, " or ") + "?"
	}
	return text + "; `drover events " + e.Group + " --type NodeRequested` lists all that it has had"
}

// Resembles reports whether a name contains the one asked for, is a part of it, or differs from it by a typo.
func (q Question) Resembles(name string) bool {
	asked := strings.ToLower(q.Node)
	typos := len(name)
	if len(asked) == len(name) {
		for i := range len(name) {
			if asked[i] == name[i] {
				typos--
			}
		}
	}
	return asked != "" && (typos <= 2 || strings.Contains(name, asked) || strings.Contains(asked, name))
}

// noteIfSimilar keeps the last few such names.
func (s *story) noteIfSimilar(name string) {
	if (Question{Node: s.name}).Resembles(name) && !slices.Contains(s.similar, name) {
		s.similar = append(s.similar[max(0, len(s.similar)-shownNames+1):], name)
	}
}
