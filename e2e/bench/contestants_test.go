package bench_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/drover-project/drover/e2e/testbed"
	"github.com/drover-project/drover/internal/config/protofile"
	v1 "github.com/drover-project/drover/pkg/api/v1"
	"github.com/drover-project/drover/pkg/client"
	"github.com/drover-project/drover/services"
)

const (
	// contestGroup is the group of both contestants' Nodes.
	contestGroup = "bench"
	smallNodes   = "resources: {platform: cpu-d3, preset: 4vcpu-16gb}"
	podsPerNode  = 5
)

var droverServices = services.Names()

// contestant does the jobs. Each call returns as soon as the job is given.
type contestant interface {
	grow(nodes int)
	// replace moves so many nodes to revision 2, with a tenth more at most and none fewer.
	replace(nodes int)
	followPods()
	// awaitDone returns once the contestant itself says that it has finished.
	awaitDone()
	// cpuSpent has the time of each of its processes.
	cpuSpent() map[string]time.Duration
}

// droverSide is every service as a process of its own, with a NATS that syncs each write and machines that boot at once.
type droverSide struct {
	t           testing.TB
	nats, redis *testbed.Server
	services    map[string]*testbed.Process
	api         *client.Client
	groupID     string
}

func startDroverSide(t testing.TB, kubeconfig string) *droverSide {
	d := &droverSide{t: t, nats: testbed.StartNATS(t), redis: testbed.StartRedis(t), services: map[string]*testbed.Process{}}
	config := filepath.Join(t.TempDir(), "drover.yaml")
	require.NoError(t, os.WriteFile(config, fmt.Appendf(nil,
		"{installation: bench, nats: {url: %q}, redis: {url: %q}, clusters: [{name: bench, kubeconfig: %q, provider: {sim: {state_dir: sim, boot_time: 0s}}}]}",
		d.nats.URL, d.redis.URL, kubeconfig), 0o600))
	urls := map[string]string{}
	for _, name := range droverServices {
		address := testbed.FreeAddress(t)
		urls[name] = "http://" + address
		d.services[name] = testbed.Start(t, name, exec.Command(testbed.Drover(t), "serve", name, "--config", config, "--listen", address))
		testbed.Await(t, name, func(context.Context) error {
			response, err := http.Get(urls[name] + "/readyz")
			if err == nil && response.Body.Close() == nil && response.StatusCode != http.StatusOK {
				err = fmt.Errorf("status %d", response.StatusCode)
			}
			return err
		}, d.services[name])
	}
	var err error
	d.api, err = client.New(urls["api"])
	require.NoError(t, err)
	return d
}

// apply takes the spec in YAML's flow style, and makes this the group that awaitDone waits for.
func (d *droverSide) apply(name, spec string) {
	documents, err := protofile.Read[*v1.NodeGroup]("group", strings.NewReader(fmt.Sprintf("{metadata: {name: %s}, spec: {%s}}", name, spec)))
	require.NoError(d.t, err)
	applied, err := d.api.NodeGroups.Apply(d.t.Context(), &v1.ApplyRequest{NodeGroups: []*v1.NodeGroup{documents[0].Message}})
	require.NoError(d.t, err)
	d.groupID = applied.GetItems()[0].GetId()
}

func (d *droverSide) grow(nodes int) {
	d.apply(contestGroup, fmt.Sprintf("fixed_node_count: %d, template: {%s}", nodes, smallNodes))
}

func (d *droverSide) replace(nodes int) {
	d.apply(contestGroup, fmt.Sprintf("fixed_node_count: %d, strategy: {max_surge: 10%%, max_unavailable: 0}, template: {%s, max_pods: 100}", nodes, smallNodes))
}

func (d *droverSide) followPods() {
	d.apply(contestGroup, fmt.Sprintf("autoscaling: {max_node_count: 5000}, template: {%s}", smallNodes))
}

func (d *droverSide) awaitDone() {
	ctx, cancel := context.WithTimeout(d.t.Context(), testbed.Patience)
	defer cancel()
	_, err := d.api.Wait(ctx, d.groupID, nil)
	require.NoError(d.t, err)
}

func (d *droverSide) cpuSpent() map[string]time.Duration {
	spent := map[string]time.Duration{"nats": d.nats.CPUSpent(d.t), "redis": d.redis.CPUSpent(d.t)}
	for name, process := range d.services {
		spent[name] = process.CPUSpent(d.t)
	}
	return spent
}

var baselineBinary = testbed.Shared(func(t testing.TB) string {
	path := filepath.Join(t.TempDir(), "baseline")
	output, err := exec.Command("go", "build", "-o", path, "./baseline").CombinedOutput()
	require.NoError(t, err, "%s", output)
	return path
})

// baselineSide is the program in ./baseline.
type baselineSide struct {
	t       testing.TB
	process *testbed.Process
	input   io.Writer
	jobs    int
}

func startBaselineSide(t testing.TB, kubeconfig string) *baselineSide {
	cmd := exec.Command(baselineBinary(t), kubeconfig)
	input, err := cmd.StdinPipe()
	require.NoError(t, err)
	s := &baselineSide{t: t, process: testbed.Start(t, "baseline", cmd), input: input}
	s.awaitDone()
	return s
}

func (s *baselineSide) give(job string, number int) {
	s.jobs++
	_, err := fmt.Fprintln(s.input, job, number)
	require.NoError(s.t, err)
}

func (s *baselineSide) grow(nodes int)    { s.give("grow", nodes) }
func (s *baselineSide) replace(nodes int) { s.give("replace", nodes/10) }
func (s *baselineSide) followPods()       { s.give("follow", podsPerNode) }

func (s *baselineSide) awaitDone() {
	testbed.Await(s.t, "the baseline", func(context.Context) error {
		if output := s.process.Output(); strings.Count(output, "done\n") <= s.jobs {
			return fmt.Errorf("it has printed %q", output)
		}
		return nil
	}, s.process)
}

func (s *baselineSide) cpuSpent() map[string]time.Duration {
	return map[string]time.Duration{"baseline": s.process.CPUSpent(s.t)}
}
