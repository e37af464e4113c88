package aws

import (
	"maps"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/ec2/types"
)

const (
	// listingLag is the longest that EC2 is taken to need until every read shows a change.
	listingLag = 5 * time.Minute
	// memoryTime outlasts the hour or so for which EC2 lists a terminated instance.
	memoryTime = 3 * time.Hour
)

// memory holds what this process knows of instances, and a read may not show. Its zero value is ready to use.
type memory struct {
	mu   sync.Mutex
	byID map[string]recollection
	// lastID has the instance that last went by each name.
	lastID map[string]string
}

type recollection struct {
	// seenAt, zone and tags are from when the instance was last seen, and not terminated.
	seenAt time.Time
	zone   string
	tags   []types.Tag
	// ended is set once it has been seen terminated, and deleted once Delete has returned.
	ended, deleted bool
	preemptAt      time.Time
	changedAt      time.Time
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

func (m *memory) saw(instance *types.Instance) {
	m.note(idOf(instance), func(known *recollection) {
		if name := nameOf(instance); terminated(instance) {
			known.ended = true
		} else if name != "" {
			known.seenAt, known.zone, known.tags, m.lastID[name] = time.Now(), zoneOf(instance), instance.Tags, idOf(instance)
		}
	})
}

// launched notes an instance that no read has shown yet.
func (m *memory) launched(name, id string) {
	m.note(id, func(known *recollection) { known.seenAt, m.lastID[name] = time.Now(), id })
}

func (m *memory) lastNamed(name string) (id string, _ recollection) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.lastID[name], m.byID[m.lastID[name]]
}

// liveByZone returns the ids of the instances that are not known to be terminated.
func (m *memory) liveByZone() map[string][]string {
	m.mu.Lock()
	defer m.mu.Unlock()
	ids := map[string][]string{}
	for id, known := range m.byID {
		if known.zone != "" && !known.ended {
			ids[known.zone] = append(ids[known.zone], id)
		}
	}
	return ids
}

func (m *memory) forgetOld() {
	m.mu.Lock()
	defer m.mu.Unlock()
	maps.DeleteFunc(m.byID, func(_ string, known recollection) bool { return time.Since(known.changedAt) > memoryTime })
	maps.DeleteFunc(m.lastID, func(_, id string) bool { return m.byID[id].seenAt.IsZero() })
}
