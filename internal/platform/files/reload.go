package files

import (
	"os"
	"slices"
	"sync"
)

// ReloadOnChange returns a function that gives the result of load. It calls load again only after a failure, or when
// one of the files has changed.
func ReloadOnChange[T any](load func() (T, error), paths ...string) func() (T, error) {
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
		if !slices.EqualFunc(now, loaded, unchanged) {
			loaded = nil
			if value, err = load(); err != nil {
				return none, err
			}
			loaded = now
		}
		return value, nil
	}
}

func unchanged(a, b os.FileInfo) bool {
	return os.SameFile(a, b) && a.ModTime().Equal(b.ModTime()) && a.Size() == b.Size()
}
