package machines_test

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/drover-project/drover/e2e/testbed"
)

func TestTiltCIBringsUpAStackThatWorks(t *testing.T) {
	c := newClone(t)
	// Tilt builds with the same flags, and so finds Go's cache warm.
	testbed.StaticDrover(t)
	c.keepTiltHome()

	assert.Contains(t, c.run(testbed.Tool(t, "tilt"), "ci", "--port=0"), "SUCCESS")
	for container := range strings.Lines(c.compose("ps", "--format={{.Service}} {{.Health}}")) {
		assert.Contains(t, container, " healthy", "Tilt has reported success too early")
	}
	assert.Contains(t, c.compose("ps", "api", "--format={{.Image}}"), "drover-tilt")
	c.drover("apply", "-f", "examples/groups/minimal.yaml", "--wait", "--timeout", waitTimeout)
	assert.Len(t, c.nodesOf("minimal"), 3)
	assert.Contains(t, c.compose("exec", "-T", "api", "drover", "get"), "minimal", "the buttons run the command line there")
}

// keepTiltHome switches off analytics, and keeps Tilt's files and its check for updates within the test.
func (c *clone) keepTiltHome() {
	home, cloud := c.t.TempDir(), httptest.NewServer(http.NotFoundHandler())
	c.t.Cleanup(cloud.Close)
	c.env = append(c.env, "TILT_DISABLE_ANALYTICS=1", "DO_NOT_TRACK=1", "TILT_CLOUD_ADDRESS="+strings.Replace(cloud.URL, "http://127.0.0.1", "localhost", 1),
		"TILT_DEV_DIR="+home, "TILT_CONFIG="+home+"/config", "XDG_DATA_HOME="+home, "XDG_STATE_HOME="+home, "XDG_RUNTIME_DIR="+home)
}
