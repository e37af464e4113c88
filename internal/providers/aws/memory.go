package aws

import (
	"maps"
	"sync"
	"time"
)

const (
	// listingLag is the longest that EC2 is taken to need until every read shows a change.
	listingLag = 5 * time.Minute
	// memoryTime outlasts the hour or so for which EC2 lists a terminated instance.
	memoryTime = 3 * time.Hour
)

// memory holds what this process knows of instances that a read may not show yet. Its zero value is ready to use.
type memory struct {
	mu   sync.Mutex
	byID map[string]recollection
	// lastID has the instance that last went by each name.
	lastID map[string]string
}

type recollection struct {
	// seenAt is when the instance was last known to exist, and not to be terminated.
	seenAt    time.Time
	deleted   bool
	preemptAt time.Time
	changedAt time.Time
}

func (m *memory) of(id string) recollection {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.byID[id]
}

func (m *memory) note(id string, edit func(*recollection)) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.byID == nil {
		m.byID, m.lastID = map[string]recollection{}, map[string]string{}
	}
	known := m.byID[id]
	edit(&known)
	known.changedAt = time.Now()
	m.byID[id] = known
}

// saw notes that an instance which is not terminated goes by the name.
func (m *memory) saw(name, id string) {
	m.note(id, func(known *recollection) { known.seenAt, m.lastID[name] = time.Now(), id })
}

// expected returns the instance of that name which a whole answer has to list, if only as terminated, or "".
func (m *memory) expected(name string) string {
	m.mu.Lock()
	defer m.mu.Unlock()
	id := m.lastID[name]
	if known := m.byID[id]; known.deleted || time.Since(known.seenAt) > listingLag {
		return ""
	}
	return id
}

func (m *memory) forgetOld() {
	m.mu.Lock()
	defer m.mu.Unlock()
	maps.DeleteFunc(m.byID, func(_ string, known recollection) bool { return time.Since(known.changedAt) > memoryTime })
	maps.DeleteFunc(m.lastID, func(_, id string) bool { return m.byID[id].seenAt.IsZero() })
}
