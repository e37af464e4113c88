package protofile

import (
	"cmp"
	"errors"
	"fmt"
	"math/big"
	"regexp"
	"strconv"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"
)

const (
	unitNames       = "ns, us, µs, ms, s, m, h or d"
	number          = `(\d+\.?\d*|\.\d+)`
	term            = number + ` *(ns|us|µs|μs|ms|s|m|h|d) *`
	longestDuration = 64
)

var (
	// Keyboards give either the micro sign or the Greek letter.
	units = map[string]time.Duration{
		"ns": time.Nanosecond, "us": time.Microsecond, "µs": time.Microsecond, "μs": time.Microsecond,
		"ms": time.Millisecond, "s": time.Second, "m": time.Minute, "h": time.Hour, "d": 24 * time.Hour,
	}
	bareNumber   = regexp.MustCompile(`^[+-]?` + number + `$`)
	durationTerm = regexp.MustCompile(term)
	durationText = regexp.MustCompile(`^[+-]?(?:` + term + `)+$`)
)

// ParseDuration reads a duration as files write it. Its error goes after the text, as in `"30" needs a unit`.
func ParseDuration(text string) (time.Duration, error) {
	duration, err := parseDuration(text)
	return duration.AsDuration(), err
}

// parseDuration differs from time.ParseDuration in having days, and the whole range of the protobuf type.
func parseDuration(text string) (*durationpb.Duration, error) {
	text = strings.TrimSpace(text)
	switch bare := bareNumber.MatchString(text); {
	case bare && strings.Trim(text, "+-0.") == "":
		return &durationpb.Duration{}, nil
	case bare:
		return nil, fmt.Errorf("needs a unit; add %s, as in 30s or 1d12h", unitNames)
	case len(text) > longestDuration || !durationText.MatchString(text):
		return nil, fmt.Errorf("is not a duration; write numbers with the units %s, as in 30s or 1d12h", unitNames)
	}

	total := new(big.Rat)
	for _, parts := range durationTerm.FindAllStringSubmatch(text, -1) {
		amount, _ := new(big.Rat).SetString(parts[1])
		total.Add(total, amount.Mul(amount, big.NewRat(int64(units[parts[2]]), 1)))
	}
	if text[0] == '-' {
		total.Neg(total)
	}
	nanos := new(big.Int).Quo(total.Num(), total.Denom())
	seconds, nanos := new(big.Int).QuoRem(nanos, big.NewInt(int64(time.Second)), new(big.Int))
	duration := &durationpb.Duration{Seconds: seconds.Int64(), Nanos: int32(nanos.Int64())}
	if !seconds.IsInt64() || !duration.IsValid() {
		return nil, errors.New("is longer than 10,000 years; check its unit")
	}
	return duration, nil
}

// formatDuration writes a valid duration as 1d12h, 2m30s or 0.25s.
func formatDuration(duration *durationpb.Duration) string {
	sign, seconds, nanos := "", duration.GetSeconds(), duration.GetNanos()
	if seconds < 0 || nanos < 0 {
		sign, seconds, nanos = "-", -seconds, -nanos
	}
	var text string
	for _, unit := range []string{"d", "h", "m"} {
		if size := int64(units[unit] / time.Second); seconds >= size {
			text += strconv.FormatInt(seconds/size, 10) + unit
			seconds %= size
		}
	}
	if seconds > 0 || nanos > 0 {
		text += strings.TrimSuffix(strings.TrimRight(fmt.Sprintf("%d.%09d", seconds, nanos), "0"), ".") + "s"
	}
	return sign + cmp.Or(text, "0s")
}
