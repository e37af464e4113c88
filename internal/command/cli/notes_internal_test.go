package cli

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/drover-project/drover/internal/group"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

func TestGetDoesNotSayThatARoutineWaitNeedsAPerson(t *testing.T) {
	paused := &v1.NodeGroup{Status: &v1.NodeGroupStatus{WaitingFor: []*v1.Wait{
		{Code: "RolloutPaused", Severity: v1.Wait_NEEDS_PERSON},
		{Code: "DrainBlocked", Severity: v1.Wait_ROUTINE},
		{Code: "DrainBlocked", Severity: v1.Wait_NEEDS_PERSON},
		{Code: "MaintenanceScheduled", Severity: v1.Wait_ROUTINE},
	}}}
	assert.Equal(t, "DrainBlocked (needs a person), MaintenanceScheduled", notesOn(paused))
}

func TestGetNamesASwapAndAnOfferingThatCannotBeHad(t *testing.T) {
	g := &v1.NodeGroup{Status: &v1.NodeGroupStatus{}}
	for _, code := range []group.WaitCode{group.WaitSwap, group.WaitOfferingUnavailable} {
		g.Status.WaitingFor = append(g.Status.WaitingFor, (&group.Group{Swap: &group.Swap{}}).Wait(code, nil).Proto())
	}
	assert.Equal(t, "Swap, OfferingUnavailable", notesOn(g))
}
