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

// Board lists what keeps a process from being ready. The zero value is ready.
type Board struct {
	mu     sync.Mutex
	checks map[string]func() error
}

// Watch sets the check of that name.
func (b *Board) Watch(name string, check func() error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.checks == nil {
		b.checks = map[string]func() error{}
	}
	b.checks[name] = check
}

// Set gives the check of that name a fixed result.
func (b *Board) Set(name string, err error) { b.Watch(name, func() error { return err }) }

// Problems returns a line for each check that fails.
func (b *Board) Problems() []string {
	b.mu.Lock()
	checks := maps.Clone(b.checks)
	b.mu.Unlock()
	var problems []string
	for _, name := range slices.Sorted(maps.Keys(checks)) {
		if err := checks[name](); err != nil {
			problems = append(problems, fmt.Sprintf("%s: %v", name, err))
		}
	}
	return problems
}

// Register adds the two routes. /healthz says only that the process answers: a restart cures no missing dependency.
func (b *Board) Register(mux *http.ServeMux) {
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { _, _ = fmt.Fprintln(w, "ok") })
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		if problems := b.Problems(); len(problems) > 0 {
			http.Error(w, strings.Join(problems, "\n"), http.StatusServiceUnavailable)
			return
		}
		_, _ = fmt.Fprintln(w, "ok")
	})
}
