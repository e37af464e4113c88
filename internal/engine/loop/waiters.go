package loop

import "sync"

// Waiters are the groups that wait for some input to change. A decision adds its group before it reads that input, so that
// no change is missed. It is safe for concurrent use.
type Waiters struct{ ids sync.Map }

// Set adds or removes a group.
func (w *Waiters) Set(groupID string, waits bool) {
	if waits {
		w.ids.Store(groupID, nil)
	} else {
		w.ids.Delete(groupID)
	}
}

// Wake has each of the groups decided again.
func (w *Waiters) Wake(l *Loop) {
	for id := range w.ids.Range {
		l.Wake(id.(string))
	}
}
