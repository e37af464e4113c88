package group_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/drover-project/drover/internal/group"
)

func TestTheZeroTimeIsNoDeadline(t *testing.T) {
	now := time.Unix(1000, 0)
	d := group.Deadlines{Now: now}
	assert.False(t, d.Reached(time.Time{}))
	assert.False(t, d.Before(time.Time{}))
	assert.True(t, d.Reached(now))
	assert.Zero(t, d.Next)

	assert.False(t, d.Reached(now.Add(time.Hour)))
	assert.True(t, d.Before(now.Add(time.Minute)))
	d.WakeAt(time.Time{})
	assert.Equal(t, now.Add(time.Minute), d.Next)
}
