package e2e_test

import (
	"fmt"
	"testing"

	"github.com/creack/pty"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// atTerminal runs a command whose input is a terminal, at which the user has typed a line.
func (u *user) atTerminal(line string, args ...string) result {
	u.t.Helper()
	keyboard, terminal, err := pty.Open()
	require.NoError(u.t, err)
	defer keyboard.Close()
	defer terminal.Close()
	_, err = keyboard.WriteString(line + "\n")
	require.NoError(u.t, err)
	cmd := droverCommand(u.t, append(args, "--server", u.server)...)
	cmd.Stdin = terminal
	return runToEnd(u.t, cmd)
}

func TestTyposCostNoNodeAndGetATrueAnswer(t *testing.T) {
	t.Parallel()
	d := install(t)
	file := func(spec string) string {
		return d.file(fmt.Sprintf("{metadata: {name: %s}, spec: {template: {%s}, %s}}", d.group, smallNodes, spec))
	}
	d.run("apply", "--timeout", rolloutTimeout, "-f", file("fixed_node_count: 4, deletion_policy: PREVENT"))
	nodes := d.nodeNames()

	d.refused("its deletion_policy is PREVENT", "scale", d.group, "0")
	d.refused("can't both lift deletion_policy PREVENT and shrink", "apply", "-f", file("fixed_node_count: 3"))
	d.refused("max_node_count: it is required", "apply", "-f", file("autoscaling: {scale_in_delay: 5m}, deletion_policy: PREVENT"))
	d.run("apply", "-f", file("fixed_node_count: 4"))
	assert.Contains(t, d.run("apply", "--dry-run", "-f", file("fixed_node_count: 0")), "4 nodes would be removed, leaving 0")
	for question, args := range map[string][]string{
		"This removes 3 of the 4 nodes": {"scale", d.group, "1"},
		"This removes 4 of the 4 nodes": {"apply", "-f", file("fixed_node_count: 0")},
		"and its 4 nodes":               {"delete", d.group},
	} {
		declined := d.atTerminal("", args...)
		assert.Equal(t, 1, declined.exitCode, args)
		assert.Contains(t, declined.stderr, question)
	}
	assert.Equal(t, nodes, d.nodeNames())
	assert.False(t, d.get().GetStatus().GetReconciling())

	assert.Empty(t, d.atTerminal("", "scale", d.group, "2").exitCode, "half is not over half")
	d.awaitRollout()
	labelled := d.file(fmt.Sprintf("{metadata: {name: %s}, spec: {fixed_node_count: 2, template: {%s, metadata: {labels: {team: a}}}}}", d.group, smallNodes))
	said := d.run("apply", "--timeout", rolloutTimeout, "-f", labelled)
	assert.Contains(t, said, "labels and taints are not on 2 nodes")
	assert.NotContains(t, said, "up to date")

	d.pin(d.nodeNames()[0])
	assert.Zero(t, d.atTerminal("y", "delete", d.group).exitCode)
	d.refused("is being deleted", "apply", "-f", labelled)
	assert.Zero(t, d.atTerminal("", "delete", d.group, "--force", "--yes", "--timeout", rolloutTimeout).exitCode)
	assert.Empty(t, d.machines())
}
