package awstest

import (
	"encoding/json"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/drover-project/drover/e2e/testbed"
)

// AllowedActions returns those of the shipped IAM policies, such as ec2:RunInstances. Nothing here judges their resources and conditions.
func AllowedActions(t testing.TB) map[string]bool {
	allowed := map[string]bool{}
	for _, file := range []string{"iam-policy.json", "iam-policy-adopt.json"} {
		text, err := os.ReadFile(filepath.Join(testbed.Root(t), "deploy", "aws", file))
		require.NoError(t, err)
		var policy struct{ Statement []struct{ Action any } }
		require.NoError(t, json.Unmarshal(text, &policy))
		for _, statement := range policy.Statement {
			actions, several := statement.Action.([]any)
			if !several {
				actions = []any{statement.Action}
			}
			for _, action := range actions {
				allowed[action.(string)] = true
			}
		}
	}
	return allowed
}
