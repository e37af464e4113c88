package view

import (
	"context"
	"time"
)

// briefWait is how long catching up may take before what it arrives at counts as old again.
const briefWait = 25 * time.Millisecond

// Latest returns a group's entry as the log has it now. Sync alone leaves a view that lags as far behind as it was.
func (v *View) Latest(ctx context.Context, id string) (*Entry, error) {
	for {
		head, err := v.log.Head(ctx)
		if err != nil {
			return nil, err
		}
		answered := time.Now()
		if err := v.WaitFor(ctx, head); err != nil {
			return nil, err
		}
		if time.Since(answered) < briefWait {
			return v.Get(id), nil
		}
	}
}
