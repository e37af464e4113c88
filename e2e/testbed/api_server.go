package testbed

import (
	"context"
	"net"
	"slices"
	"strings"

	"github.com/stretchr/testify/require"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"
)

const apiServer = "kube-apiserver"

// running returns the first process of a tool that has yet to exit.
func (c *ControlPlane) running(tool string) *Process {
	c.t.Helper()
	i := slices.IndexFunc(c.processes, func(p *Process) bool { return p.name == tool && p.Running() })
	require.GreaterOrEqual(c.t, i, 0, "%s is not running", tool)
	return c.processes[i]
}

// kill returns the arguments with which the tool ran.
func (c *ControlPlane) kill(tool string) []string {
	c.t.Helper()
	killed := c.running(tool)
	killed.Kill()
	c.processes = slices.DeleteFunc(c.processes, func(p *Process) bool { return p == killed })
	return killed.cmd.Args[1:]
}

// KillAPIServer crashes the API server of a control plane that a test has to itself. Restart returns once it is ready.
func (c *ControlPlane) KillAPIServer() (restart func()) {
	c.t.Helper()
	args := c.kill(apiServer)
	return func() {
		c.t.Helper()
		c.run(apiServer, args...)
		c.awaitAPIServer()
	}
}

// RestartAPIServer is KillAPIServer and its restart, with a new value for --runtime-config.
func (c *ControlPlane) RestartAPIServer(runtimeConfig string) {
	c.t.Helper()
	const flag = "--runtime-config="
	args := slices.DeleteFunc(slices.Clone(c.kill(apiServer)), func(arg string) bool { return strings.HasPrefix(arg, flag) })
	c.run(apiServer, append(args, flag+runtimeConfig)...)
	c.awaitAPIServer()
}

// StartSecondAPIServer returns a client of another API server on the same etcd. Call it before there are Nodes.
// Its watches go on through KillAPIServer. Those of the first can't resume, because it forgets their past.
//
// The controllers move to it too. The controller manager doesn't try again to lift a Node's not-ready taint until the
// Node next changes, and KWOK, unlike a kubelet, never reports on a Node again.
func (c *ControlPlane) StartSecondAPIServer() kubernetes.Interface {
	c.t.Helper()
	second := &ControlPlane{t: c.t, dir: c.dir, address: FreeAddress(c.t)}
	_, port, err := net.SplitHostPort(second.address)
	require.NoError(c.t, err)
	second.run(apiServer, slices.Concat(c.running(apiServer).cmd.Args[1:], []string{"--secure-port=" + port})...)
	config, err := clientcmd.BuildConfigFromFlags("https://"+second.address, c.Kubeconfig)
	require.NoError(c.t, err)
	config.QPS = -1
	second.Client, err = kubernetes.NewForConfig(config)
	require.NoError(c.t, err)
	second.awaitAPIServer()
	for _, tool := range []string{"kube-controller-manager", "kube-scheduler", "kwok"} {
		c.run(tool, slices.Concat(c.kill(tool), []string{"--master=https://" + second.address})...)
	}
	return second.Client
}

func (c *ControlPlane) awaitAPIServer() {
	c.t.Helper()
	Await(c.t, apiServer, func(ctx context.Context) error {
		return c.Client.Discovery().RESTClient().Get().AbsPath("/readyz").Do(ctx).Error()
	}, c.processes...)
}
