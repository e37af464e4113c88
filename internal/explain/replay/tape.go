package replay

import (
	"slices"

	"github.com/drover-project/drover/internal/group"
)

// stride is how many commits lie between two states that a tape keeps.
const stride = 256

// Tape is a history in memory, in which any version is a few folds away.
type Tape struct {
	records []Record
	// states has the group before every stride-th record.
	states []*group.Group
}

// Load reads a history. With an error, the tape has the commits before it.
func Load(history History) (*Tape, error) {
	t := &Tape{states: []*group.Group{nil}}
	for step, err := range Steps(history) {
		if err != nil {
			return t, err
		}
		if t.records = append(t.records, step.Record); len(t.records)%stride == 0 {
			t.states = append(t.states, step.Group)
		}
	}
	return t, nil
}

// Last returns the last version, or 0 for an empty tape.
func (t *Tape) Last() uint64 { return uint64(len(t.records)) }

// At returns the group as it was at a moment. The tape must not be empty.
func (t *Tape) At(moment Moment) (Step, error) {
	count := slices.IndexFunc(t.records, func(record Record) bool { return !moment.includes(record) })
	switch {
	case count == 0:
		return Step{}, moment.missing(t.records[0])
	case moment.Version > t.Last():
		return Step{}, moment.missing(t.records[len(t.records)-1])
	case count < 0:
		count = len(t.records)
	}
	from := (count - 1) / stride
	step := Step{Group: t.states[from]}
	for _, record := range t.records[from*stride : count] {
		var err error
		if step, err = advance(step.Group, record); err != nil {
			return Step{}, err
		}
	}
	return step, nil
}

// UserChange returns the nearest version after (direction 1) or before (-1) this one that a user wrote, or 0.
func (t *Tape) UserChange(version uint64, direction int) uint64 {
	for i := int(version) - 1 + direction; i >= 0 && i < len(t.records); i += direction {
		if t.records[i].Commit.GetUser() != "" {
			return uint64(i + 1)
		}
	}
	return 0
}
