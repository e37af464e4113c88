// Package seeded runs property tests from a fixed seed, so that a run that fails in CI fails anywhere.
package seeded

import (
	"flag"
	"strconv"
	"testing"

	"pgregory.net/rapid"
)

const seed = "20260301"

// Check tries a property on this many cases. The flags -rapid.seed and -rapid.checks override the seed and the number.
// It sets those flags for the while, so its test must not be parallel.
func Check(t *testing.T, cases int, property func(*rapid.T)) {
	t.Helper()
	defaults := map[string]string{"rapid.seed": seed, "rapid.checks": strconv.Itoa(cases)}
	flag.Visit(func(given *flag.Flag) { delete(defaults, given.Name) })
	for name, value := range defaults {
		// Unlike flag.Set, this doesn't make the flag look given to the next test.
		if err := flag.Lookup(name).Value.Set(value); err != nil {
			t.Fatal(err)
		}
	}
	rapid.Check(t, property)
}
