// Package why explains a node from its group's commits. It is pure, and gives no cause that the commits don't show.
package why

import (
	"fmt"
	"iter"
	"slices"
	"strings"
	"time"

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

// Explain reads a group's commits from its first. It fails with *UnknownError if none of them names the node.
func Explain(q Question, commits iter.Seq2[*v1.Commit, error]) (*v1.Explanation, error) {
	s := &story{name: q.Node, zone: time.UTC, causes: causes{byNode: map[string]*nodeCauses{}}}
	if q.UTCOffset != 0 {
		s.zone = time.FixedZone("", int(q.UTCOffset))
	}
	for commit, err := range commits {
		if err == nil {
			err = s.read(commit)
		}
		if err != nil {
			return nil, err
		}
		if commit.GetVersion() == q.Version {
			break
		}
	}
	if s.steps.empty() {
		unknown := &UnknownError{Question: q, Similar: s.similar}
		if s.group != nil {
			unknown.Group = s.group.Name
		}
		return nil, unknown
	}
	return s.explanation(group.Later(q.Now, s.last.at())), nil
}

// UnknownError means that the group has never had the node.
type UnknownError struct {
	Question

	Group string
	// Similar are names that it has had.
	Similar []string
}

func (e *UnknownError) Error() string {
	text := fmt.Sprintf("group %s has never had a node %.80q", e.Group, e.Node)
	if e.Version != 0 {
		text = fmt.Sprintf("group %s had no node %.80q up to version %d", e.Group, e.Node, e.Version)
	}
	if len(e.Similar) > 0 {
		return text + "; did you mean " + strings.Join(e.Similar, " or ") + "?"
	}
	return text + "; `drover events " + e.Group + " --type NodeRequested` lists all that it has had"
}

// noteIfSimilar keeps the last few names that contain the one asked for, are part of it, or differ from it by a typo.
func (s *story) noteIfSimilar(name string) {
	asked := strings.ToLower(s.name)
	typos := len(name)
	if len(asked) == len(name) {
		for i := range len(name) {
			if asked[i] == name[i] {
				typos--
			}
		}
	}
	if asked != "" && (typos <= 2 || strings.Contains(name, asked) || strings.Contains(asked, name)) && !slices.Contains(s.similar, name) {
		s.similar = append(s.similar[max(0, len(s.similar)-shownNames+1):], name)
	}
}
