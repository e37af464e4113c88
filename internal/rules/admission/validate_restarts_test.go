package admission_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/drover-project/drover/internal/rules/admission"
	"github.com/drover-project/drover/pkg/provider"
)

func TestAProviderWithoutRestartsRefusesEachFieldThatAsksForOne(t *testing.T) {
	without := provider.Traits{Name: "plain", NoRestart: true}
	for patch, field := range map[string]string{
		"auto_repair: {action: RESTART}": "spec.auto_repair.action",
		"auto_repair: {conditions: [{type: A, disabled: true}, {type: B, status: 'TRUE', timeout: 60s, action: RESTART}]}": "spec.auto_repair.conditions[1].action",
		"maintenance: {policy: RESTART_IN_PLACE}":          "spec.maintenance.policy",
		"maintenance: {policy: MIGRATE_WITHIN_NODE_GROUP}": "spec.maintenance.policy",
	} {
		assert.Empty(t, admission.Validate("web", nil, spec(t, patch), provider.Traits{}), patch)
		problems := admission.Validate("web", nil, spec(t, patch), without)
		require.Len(t, problems, 1, patch)
		assert.Equal(t, field, problems[0].Field)
		assert.Contains(t, problems[0].Message, "which the cluster's provider, plain, can't do")
	}
	assert.Empty(t, admission.Validate("web", nil, spec(t, "auto_repair: {action: REPLACE}"), without))
}
