package cli

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestAMomentIsADurationOrATimeOnTheUsersClock(t *testing.T) {
	amsterdam, err := time.LoadLocation("Europe/Amsterdam")
	require.NoError(t, err)
	// Summer time starts in the coming night.
	now := time.Date(2026, 3, 28, 12, 0, 30, 0, amsterdam)
	for text, want := range map[string]string{
		"now":                       "2026-03-28T11:00:30Z",
		"0":                         "2026-03-28T11:00:30Z",
		" 1d 90m ":                  "2026-03-29T12:30:30Z",
		"12:00":                     "2026-03-28T11:00:00Z",
		"22:30":                     "2026-03-28T21:30:00Z",
		"9:00":                      "2026-03-29T07:00:00Z",
		"11:30 UTC":                 "2026-03-28T11:30:00Z",
		"2026-12-24":                "2026-12-23T23:00:00Z",
		"2026-12-24 18:00":          "2026-12-24T17:00:00Z",
		"2026-12-24 18:00 UTC":      "2026-12-24T18:00:00Z",
		"2026-12-24t18:00z":         "2026-12-24T18:00:00Z",
		"2026-12-24T18:00:05-05:00": "2026-12-24T23:00:05Z",
	} {
		at, err := parseMoment("at", text, now)
		require.NoError(t, err, text)
		require.Equal(t, want, at.UTC().Format(time.RFC3339), text)
	}
	for text, problem := range map[string]string{
		"": "neither", "30": "with a unit", "25:00": "neither", "12/24/2026": "neither", "2026-12-24 18:00 CET": "neither",
		"-5m": "in the past", "2026-03-28": "in the past", "400d": "a year ahead", "999999d": "a year ahead",
	} {
		_, err := parseMoment("at", text, now)
		require.ErrorContains(t, err, problem, text)
	}
}
