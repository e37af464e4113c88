package cli

import (
	"testing"

	"github.com/stretchr/testify/assert"

	v1 "github.com/drover-project/drover/pkg/api/v1"
)

func TestSmallAmountsNeverReadAsNothing(t *testing.T) {
	for amount, want := range map[float64]string{0: "0.00", 1.5: "1.50", 0.0042: "0.0042", 1200: "1200.00"} {
		assert.Equal(t, want, money(amount))
	}
	one := &v1.Cost{Machines: []*v1.MachineCount{{Count: 1}}}
	for share, want := range map[float64]string{0: "0%", 0.2: "<1%", 44.5: "45%", 130: "130%"} {
		assert.Equal(t, want, requestedCell(&v1.RequestedShare{Percent: share}, one))
	}
	assert.Equal(t, "unknown", requestedCell(nil, one))
	assert.Empty(t, requestedCell(nil, &v1.Cost{}))
}
