package cli

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAMomentOfAReplayLiesInThePast(t *testing.T) {
	now := time.Date(2026, time.December, 24, 12, 0, 30, 0, time.FixedZone("", 3600))
	for text, want := range map[string]string{
		"90m": "2026-12-24T09:30:30Z", "now": "2026-12-24T11:00:30Z", "03:10": "2026-12-24T02:10:00Z", "12:00": "2026-12-24T11:00:00Z",
		"22:30": "2026-12-23T21:30:00Z", "03:10 UTC": "2026-12-24T03:10:00Z", "2027-01-01": "2026-12-31T23:00:00Z",
		"2026-12-24T03:10:00.123Z": "2026-12-24T03:10:00.123Z",
	} {
		moment, err := parsePast(text, now)
		require.NoError(t, err, text)
		assert.Equal(t, want, moment.Time.UTC().Format(time.RFC3339Nano), text)
	}
	for _, text := range []string{"", "0", "-3", "1.5", "yesterday", "99999999999999999999"} {
		_, err := parsePast(text, now)
		assert.Error(t, err, text)
	}
}
