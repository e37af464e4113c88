//go:build !linux

package machines_test

import "errors"

func runInNamespaces() error {
	return errors.New("these tests start a Docker engine, which needs Linux; `make e2e E2E_PACKAGES=.` runs the others")
}
