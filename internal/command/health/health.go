// Package health answers /healthz and /readyz.
package health

import (
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"
)

// Checks holds a process's readiness checks. The zero value is ready.
type Checks struct {
	mu     sync.Mutex
	checks map[string]func() error
}

// Watch sets the check of that name.
func (c *Checks) Watch(name string, check func() error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.checks == nil {
		c.checks = map[string]func() error{}
	}
	c.checks[name] = check
}

// Set gives the check of that name a fixed result.
func (c *Checks) Set(name string, err error) { c.Watch(name, func() error { return err }) }

// Problem returns the error of the check of that name, or of one whose name goes on after a dot.
func (c *Checks) Problem(name string) (err error) {
	c.mu.Lock()
	checks := maps.Clone(c.checks)
	c.mu.Unlock()
	for _, other := range slices.Sorted(maps.Keys(checks)) {
		if err == nil && (other == name || strings.HasPrefix(other, name+".")) {
			err = checks[other]()
		}
	}
	return err
}

// Problems returns a line for each check that fails.
func (c *Checks) Problems() []string {
	c.mu.Lock()
	checks := maps.Clone(c.checks)
	c.mu.Unlock()
	var problems []string
	for _, name := range slices.Sorted(maps.Keys(checks)) {
		if err := checks[name](); err != nil {
			problems = append(problems, fmt.Sprintf("%s: %v", name, err))
		}
	}
	return problems
}

// Register adds the two routes. /healthz runs no check, because a restart would not bring back a missing dependency.
func (c *Checks) Register(mux *http.ServeMux) {
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { _, _ = fmt.Fprintln(w, "ok") })
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		if problems := c.Problems(); len(problems) > 0 {
			http.Error(w, strings.Join(problems, "\n"), http.StatusServiceUnavailable)
			return
		}
		_, _ = fmt.Fprintln(w, "ok")
	})
}
