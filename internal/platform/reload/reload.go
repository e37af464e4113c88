// Package reload keeps what was read from files as fresh as the files are.
package reload

import (
	"os"
	"slices"
	"sync"
)

// OnChange returns a function that calls load only if one of the files has changed since its last success.
func OnChange[T any](load func() (T, error), paths ...string) func() (T, error) {
	var (
		mu     sync.Mutex
		value  T
		loaded []os.FileInfo
	)
	return func() (_ T, err error) {
		var none T
		now := make([]os.FileInfo, len(paths))
		for i, path := range paths {
			if now[i], err = os.Stat(path); err != nil {
				return none, err
			}
		}
		mu.Lock()
		defer mu.Unlock()
		if !slices.EqualFunc(now, loaded, same) {
			loaded = nil
			if value, err = load(); err != nil {
				return none, err
			}
			loaded = now
		}
		return value, nil
	}
}

func same(a, b os.FileInfo) bool {
	return os.SameFile(a, b) && a.ModTime().Equal(b.ModTime()) && a.Size() == b.Size()
}
