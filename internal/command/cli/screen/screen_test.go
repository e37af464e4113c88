package screen

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/drover-project/drover/internal/testing/seeded"
)

func TestCleanSpellsOutWhatSteersATerminal(t *testing.T) {
	for text, want := range map[string]string{
		"plain, naïve, 日本語": "plain, naïve, 日本語",
		"\x1b[2Jgone":       `\x1b[2Jgone`,
		"one\ntwo\r\tthree": `one\ntwo\r\tthree`,
		"\u009b31m\x7f":     `\u009b31m\x7f`,
		"a\u202eb\u2028":    `a\u202eb\u2028`,
		"raw \x9b byte":     "raw \ufffd byte",
	} {
		assert.Equal(t, want, Clean(text))
	}
}

func TestNoTextGetsPastClean(t *testing.T) {
	seeded.Check(t, 500, func(t *rapid.T) {
		clean := Clean(rapid.String().Draw(t, "text") + string(rapid.SliceOf(rapid.Byte()).Draw(t, "bytes")))
		require.False(t, strings.ContainsFunc(clean, IsControl))
		require.Equal(t, clean, Clean(clean))
	})
}

func TestTableAlignsAndKeepsItsColumnsAcrossFlushes(t *testing.T) {
	var out strings.Builder
	table := NewPrinter(&out).Table("NAME", "N", "NOTE")
	table.Reserve(1, 3)
	table.Row("naïveté", 1, "")
	table.Flush()
	table.Row("a\nb", 100, "last")
	table.Flush()
	assert.Equal(t, `NAME      N     NOTE
naïveté   1     -
a\nb      100   last
`, out.String())
}

type brokenPipe struct{}

func (brokenPipe) Write([]byte) (int, error) { return 0, errors.New("broken") }

func TestPrinterRemembersAFailedWrite(t *testing.T) {
	p := NewPrinter(brokenPipe{})
	p.Linef("lost")
	assert.EqualError(t, p.Err(), "broken")
}

func TestLiveDrawsNothingIntoAPipe(t *testing.T) {
	var out strings.Builder
	live := NewLive(&out)
	live.Draw([]string{"progress"})
	live.Linef("stays")
	assert.Equal(t, "stays\n", out.String())
}

func terminal(out *strings.Builder, columns, rows int) *Live {
	return &Live{out: NewPrinter(out), size: func() (int, int) { return columns, rows }}
}

func TestLiveGoesBackOverExactlyTheRowsThatItDrew(t *testing.T) {
	var out strings.Builder
	live := terminal(&out, 20, 4)
	live.Draw([]string{"a line that is too long for one row", "second\x1b", "no room"})
	assert.Equal(t, "\r"+eraseBelow+wrapOff+"a line that is too\n    long for one row\nsecond\\x1b\n"+wrapOn, out.String())

	out.Reset()
	live.Draw([]string{"short"})
	live.Linef("stays")
	live.Draw(nil)
	live.Draw(nil)
	short := eraseBelow + wrapOff + "short\n" + wrapOn
	assert.Equal(t, "\r\x1b[3A"+short+"\r\x1b[1A"+eraseBelow+"stays\n\r"+short+"\r\x1b[1A"+eraseBelow, out.String())
}

func TestWrapLosesNothingAndFits(t *testing.T) {
	seeded.Check(t, 500, func(t *rapid.T) {
		line := rapid.StringMatching(`[aé ]{0,200}`).Draw(t, "line")
		columns := rapid.IntRange(narrowest, 60).Draw(t, "columns")
		rows := wrap(line, columns)
		for _, row := range rows {
			require.LessOrEqual(t, width(row), columns)
		}
		require.Equal(t, strings.ReplaceAll(line, " ", ""), strings.ReplaceAll(strings.Join(rows, ""), " ", ""))
	})
}

func TestDurationDropsZeroUnitsAtItsEnd(t *testing.T) {
	for d, want := range map[time.Duration]string{
		0: "0s", 10 * time.Second: "10s", 30 * time.Minute: "30m", 36 * time.Hour: "36h", time.Hour + time.Second: "1h0m1s",
	} {
		assert.Equal(t, want, Duration(d))
	}
}
