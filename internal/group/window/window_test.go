package window_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/types/known/durationpb"
	"pgregory.net/rapid"

	"github.com/drover-project/drover/internal/group/window"
	"github.com/drover-project/drover/internal/testing/seeded"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

type (
	written    = v1.MaintenanceWindow
	exclusions = []*v1.MaintenanceExclusion
)

func parse(t require.TestingT, w *written) *window.Window {
	return window.Parse(w, func(field, format string, args ...any) { require.Fail(t, field+": "+fmt.Sprintf(format, args...)) })
}

func at(text string) time.Time {
	t, _ := time.Parse("2006-01-02 15:04", text)
	return t
}

func TestWhenAWindowOpensAndCloses(t *testing.T) {
	const amsterdam, newYork = "Europe/Amsterdam", "America/New_York"
	for name, test := range map[string]struct {
		window             *written
		from, opens, shuts string
	}{
		"four hours by default": {&written{StartTime: "2:00"}, "2026-01-05 06:00", "2026-01-06 02:00", "2026-01-06 06:00"},
		"past midnight it is still Saturday's": {
			&written{StartTime: "22:00", Days: []string{"sat"}}, "2026-01-04 01:00", "2026-01-04 01:00", "2026-01-04 02:00",
		},
		"days are those of the zone": {
			&written{StartTime: "06:00", Days: []string{"MONDAY"}, TimeZone: "Asia/Tokyo"}, "2026-01-01 00:00", "2026-01-04 21:00", "2026-01-05 01:00",
		},
		"summer time moves it in UTC": {&written{StartTime: "22:00", TimeZone: amsterdam}, "2026-03-29 12:00", "2026-03-29 20:00", "2026-03-30 00:00"},
		"it lasts its duration across the change": {
			&written{StartTime: "01:00", TimeZone: amsterdam}, "2026-03-28 12:00", "2026-03-29 00:00", "2026-03-29 04:00",
		},
		"a skipped start comes later in the east": {&written{StartTime: "02:30", TimeZone: amsterdam}, "2026-03-28 12:00", "2026-03-29 01:30", "2026-03-29 05:30"},
		"a skipped start comes later in the west": {&written{StartTime: "02:30", TimeZone: newYork}, "2026-03-07 18:00", "2026-03-08 07:30", "2026-03-08 11:30"},
		"a repeated start is the first":           {&written{StartTime: "02:30", TimeZone: amsterdam}, "2026-10-24 12:00", "2026-10-25 00:30", "2026-10-25 04:30"},
		"an exclusion's last date counts whole": {
			&written{StartTime: "22:00", Exclusions: exclusions{{Start: "2026-12-24", End: "2026-12-26"}}}, "2026-12-24 00:30", "2026-12-27 00:00", "2026-12-27 02:00",
		},
		"an exclusion cuts it short": {
			&written{StartTime: "22:00", TimeZone: amsterdam, Exclusions: exclusions{{Start: "2026-12-24 23:30"}}}, "2026-12-24 12:00", "2026-12-24 21:00", "2026-12-24 22:30",
		},
		"an exclusion may have an offset": {
			&written{StartTime: "02:00", Exclusions: exclusions{{Start: "2026-01-01", End: "2036-01-01T05:00+02:00"}}}, "2026-06-01 00:00", "2036-01-01 03:00", "2036-01-01 06:00",
		},
	} {
		w := parse(t, test.window)
		opens := w.NextOpen(at(test.from))
		assert.Equal(t, at(test.opens), opens, name)
		assert.Equal(t, at(test.shuts), w.MayClose(opens), name)
	}
}

func TestEveryMistakeIsReportedByField(t *testing.T) {
	var fields []string
	window.Parse(&written{
		StartTime: "24:00", Duration: durationpb.New(8 * 24 * time.Hour), Days: []string{"mon", "t"}, TimeZone: "../etc/passwd",
		Exclusions: exclusions{{Start: "01/02/2026"}, {Start: "2026-02-02", End: "2026-02-01"}},
	}, func(field, _ string, _ ...any) { fields = append(fields, field) })
	assert.Equal(t, []string{"start_time", "duration", "days[1]", "time_zone", "exclusions[0].start", "exclusions[1].end"}, fields)
}

func TestAWindowIsShutUntilItOpensAndOpenUntilItMayClose(t *testing.T) {
	seeded.Check(t, 500, func(t *rapid.T) {
		minutes := func(most int, name string) time.Duration {
			return time.Duration(rapid.IntRange(1, most).Draw(t, name)) * time.Minute
		}
		now := at("2026-01-01 00:00").Add(minutes(365*24*60, "now"))
		w := parse(t, &written{
			StartTime:  at("2026-01-01 00:00").Add(minutes(24*60, "start")).Format("15:04"),
			Duration:   durationpb.New(minutes(7*24*60, "duration")),
			Days:       rapid.SliceOfN(rapid.SampledFrom([]string{"mon", "wed", "sun"}), 0, 2).Draw(t, "days"),
			TimeZone:   rapid.SampledFrom([]string{"", "Europe/Amsterdam", "America/Santiago", "Australia/Lord_Howe"}).Draw(t, "zone"),
			Exclusions: exclusions{{Start: now.Add(minutes(3*24*60, "exclusion")).Format(time.DateOnly)}},
		})
		opens := w.NextOpen(now)
		between := func(from, to time.Time) time.Time {
			return from.Add(time.Duration(rapid.Int64Range(0, max(0, int64(to.Sub(from))-1)).Draw(t, "between")))
		}
		require.Equal(t, opens, w.NextOpen(between(now, opens)))
		inside := between(opens, w.MayClose(opens))
		require.Equal(t, inside, w.NextOpen(inside))
		require.True(t, w.MayClose(inside).After(inside))
	})
}
