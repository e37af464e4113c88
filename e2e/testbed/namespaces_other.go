//go:build !linux

package testbed

import "errors"

// RunInNamespaces fails, because only Linux has namespaces.
func RunInNamespaces(string, ...string) error {
	return errors.New("these tests run in namespaces of their own, which need Linux")
}
