package machines_test

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	v1 "github.com/drover-project/drover/pkg/api/v1"
	"github.com/drover-project/drover/pkg/provider"
)

// A shell that took these for anything but text would leave /ran in the container.
const (
	commandsInALine = "$(touch /ran) `touch /ran` '; touch /ran; ' \"; touch /ran; \""
	commandsInLines = commandsInALine + "\n_END\ntouch /ran\n" + commandsInALine
)

func TestDockerRefusesANameOrLabelThatCannotStayOne(t *testing.T) {
	t.Parallel()
	p, request := sharedSite(t).dockerRequest(t)
	named, labelled := request, request
	named.Name, labelled.Labels = commandsInLines, map[string]string{"a": commandsInLines}

	for _, refused := range []provider.Request{named, labelled} {
		_, err := p.Create(t.Context(), refused)
		assert.ErrorIs(t, err, provider.ErrInvalid)
	}

	machines, err := p.List(t.Context(), request.Tags.Installation, request.Tags.Cluster)
	require.NoError(t, err)
	assert.Empty(t, machines)
}

func TestDockerHandsLabelsAndTaintsToTheKubeletAsText(t *testing.T) {
	t.Parallel()
	s := sharedSite(t)
	p, request := s.dockerRequest(t)
	request.Tags.GroupID, request.UserData = commandsInLines, commandsInLines
	request.Labels = map[string]string{"a": commandsInALine, commandsInALine: "b"}
	request.Taints = []*v1.NodeTaint{{Key: commandsInLines, Value: commandsInLines, Effect: v1.NodeTaint_NO_SCHEDULE}}

	_, err := p.Create(t.Context(), request)
	require.NoError(t, err)

	await(t, "the kubelet to refuse the label", func() bool { return strings.Contains(s.log(request.Name, "all"), "$(touch /ran)") })
	var config struct{ RegisterWithTaints []map[string]string }
	require.NoError(t, json.Unmarshal([]byte(s.shell(t, request.Name, "test ! -e /ran && cat /etc/drover/kubelet.json")), &config))
	assert.Equal(t, []map[string]string{{"key": commandsInLines, "value": commandsInLines, "effect": "NoSchedule"}}, config.RegisterWithTaints)
	machine, err := p.Get(t.Context(), request.Name)
	require.NoError(t, err)
	assert.Equal(t, request.Tags, machine.Tags)
}
