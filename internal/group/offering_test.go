package group_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/drover-project/drover/internal/group"
	"github.com/drover-project/drover/internal/testing/grouptest"
)

func TestNoRevisionMakesAStray(t *testing.T) {
	h := grouptest.New(t, grouptest.Spec(1, nil))
	assert.False(t, h.IsCurrent(&group.Node{Name: "stray"}))
}
