package cli

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"github.com/drover-project/drover/internal/explain/replay"
	"github.com/drover-project/drover/internal/group"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

// verdict is the JSON output of --verify.
type verdict struct {
	OK        bool      `json:"ok"`
	Complete  bool      `json:"complete"`
	Commits   int       `json:"commit_count"`
	Decisions int       `json:"decision_count"`
	Findings  []finding `json:"findings"`
	// StartVersion is that from which a trimmed history starts.
	StartVersion uint64 `json:"start_version,string,omitempty"`
}

type finding struct {
	Kind replay.Kind `json:"kind"`
	// Version is a string, as it is in all other JSON output.
	Version     uint64            `json:"version,string"`
	CommitID    string            `json:"commit_id"`
	Time        time.Time         `json:"time"`
	Author      string            `json:"author"`
	Line        int               `json:"line,omitempty"`
	Message     string            `json:"message"`
	OnlyLogged  []json.RawMessage `json:"only_logged,omitempty"`
	OnlyDecided []json.RawMessage `json:"only_decided,omitempty"`
}

func (r *replayRun) verifyHistory(commits replay.History) error {
	var (
		findings    = []finding{}
		shown       uint64
		encodingErr error
	)
	encode := func(events []*v1.Event) (encoded []json.RawMessage) {
		for _, event := range events {
			data, err := toJSON(event)
			encoded, encodingErr = append(encoded, data), cmp.Or(encodingErr, err)
		}
		return encoded
	}
	tally, err := replay.Verify(commits, func(f replay.Finding) {
		if r.format == formatTable {
			r.printFinding(f, f.Commit.GetVersion() != shown)
			shown = f.Commit.GetVersion()
			return
		}
		findings = append(findings, finding{
			Kind: f.Kind, Version: f.Commit.GetVersion(), CommitID: f.Commit.GetId(), Time: f.Commit.GetTime().AsTime(), Author: group.Author(f.Commit),
			Line: f.Line, Message: f.Message, OnlyLogged: encode(f.OnlyLogged), OnlyDecided: encode(f.OnlyDecided),
		})
	})
	if tally.Commits == 0 && tally.Start == nil || encodingErr != nil {
		return cmp.Or(err, encodingErr)
	}
	if tally.Start != nil && r.format == formatTable {
		r.stdout.Linef("%s", replay.WhereItStarts(tally.Start))
	}
	checked := group.Plural(tally.Commits, "commit") + " and " + group.Plural(tally.Decisions, "decision")
	switch {
	case err != nil:
	case !tally.Whole:
		err = fmt.Errorf("%s in %s; the last commit can't be folded, so none after it was checked", group.Plural(tally.Findings, "finding"), checked)
	case tally.Findings > 0:
		err = fmt.Errorf("%s in %s; --at with a version shows the group then", group.Plural(tally.Findings, "finding"), checked)
	case r.format == formatTable:
		r.stdout.Linef("checked %s: every invariant holds, and this release decides the same", checked)
	}
	if r.format == formatTable {
		return err
	}
	data, encodingErr := json.Marshal(verdict{
		OK: err == nil, Complete: tally.Whole, Commits: tally.Commits, Decisions: tally.Decisions, Findings: findings, StartVersion: tally.Start.GetVersion(),
	})
	if encodingErr != nil {
		return encodingErr
	}
	return cmp.Or(r.printData(data, false), err)
}

func (r *replayRun) printFinding(f replay.Finding, firstOfCommit bool) {
	if firstOfCommit {
		place := ""
		if f.Line > 0 {
			place = fmt.Sprintf(", line %d", f.Line)
		}
		r.stdout.Linef("Commit %s (version %d%s), by %s at %s:", f.Commit.GetId(), f.Commit.GetVersion(), place, group.Author(f.Commit), preciseTime(f.Commit.GetTime().AsTime()))
	}
	r.stdout.Linef("%s%s: %s", indent, f.Kind, f.Message)
	r.printEvents(strings.Repeat(indent, 2)+"only in the log: ", f.OnlyLogged)
	r.printEvents(strings.Repeat(indent, 2)+"only today:      ", f.OnlyDecided)
}
