package replay

import (
	"slices"

	"github.com/drover-project/drover/internal/group"
)

// checkpointInterval is how many commits lie between two states that a Tape keeps.
const checkpointInterval = 256

// Tape holds a history in memory, with checkpoints so that any version can be reached quickly.
type Tape struct {
	records []Record
	// states has the group before every checkpointInterval-th record.
	states []*group.Group
}

// Load reads a history. With an error, the tape has the commits before it.
func Load(history History) (*Tape, error) {
	t := &Tape{states: []*group.Group{nil}}
	for step, err := range Steps(history) {
		if err != nil {
			return t, err
		}
		if t.records = append(t.records, step.Record); len(t.records)%checkpointInterval == 0 {
			t.states = append(t.states, step.Group)
		}
	}
	return t, nil
}

// First returns the first version. The tape must not be empty.
func (t *Tape) First() uint64 { return t.records[0].Commit.GetVersion() }

// Last returns the last version, or 0 for an empty tape.
func (t *Tape) Last() uint64 {
	if len(t.records) == 0 {
		return 0
	}
	return t.records[len(t.records)-1].Commit.GetVersion()
}

// At returns the group as it was at a moment. The tape must not be empty.
func (t *Tape) At(moment Moment) (Step, error) {
	count := slices.IndexFunc(t.records, func(record Record) bool { return !moment.includes(record) })
	switch {
	case count == 0:
		return Step{}, moment.outOfRange(t.records[0])
	case moment.Version > t.Last():
		return Step{}, moment.outOfRange(t.records[len(t.records)-1])
	case count < 0:
		count = len(t.records)
	}
	from := (count - 1) / checkpointInterval
	step := Step{Group: t.states[from]}
	for _, record := range t.records[from*checkpointInterval : count] {
		var err error
		if step, err = advance(step.Group, record); err != nil {
			return Step{}, err
		}
	}
	return step, nil
}

// UserChange returns the nearest version after (direction 1) or before (-1) this one that a user wrote, or 0.
func (t *Tape) UserChange(version uint64, direction int) uint64 {
	for i := int(version-t.First()) + direction; i >= 0 && i < len(t.records); i += direction {
		if t.records[i].Commit.GetUser() != "" {
			return t.First() + uint64(i)
		}
	}
	return 0
}
