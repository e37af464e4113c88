package vm_test

import (
	"fmt"
	"testing"

	"github.com/drover-project/drover/pkg/provider"
	"github.com/drover-project/drover/pkg/provider/providertest"
)

func TestLibvirtKeepsTheProviderContract(t *testing.T) {
	r, existing := newRack(t, 2), 0
	providertest.Run(t, providertest.Subject{
		Request: tinyRequest("", ""),
		Open:    func(*testing.T) provider.Provider { return r.reopen() },
		Existing: func(*testing.T) provider.Node {
			existing++
			name := fmt.Sprint("worker-", existing)
			return r.existingNode(existing%2, name, name+".qcow2")
		},
	})
	r.requireEmpty()
}
