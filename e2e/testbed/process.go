package testbed

import (
	"bytes"
	"errors"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

const shownLines = 60

// guardScript kills a process if its own input ends without a line, which happens when the test binary dies.
const guardScript = `trap '' HUP INT TERM; read -r _ || kill -KILL "$1"`

// Process is a running program.
type Process struct {
	name   string
	cmd    *exec.Cmd
	output output
	exited chan struct{}
}

// Start runs cmd until the test ends. It captures the streams that cmd leaves unset.
func Start(t testing.TB, name string, cmd *exec.Cmd) *Process {
	t.Helper()
	p := &Process{name: name, cmd: cmd, exited: make(chan struct{})}
	if cmd.Stdout == nil {
		cmd.Stdout = &p.output
	}
	if cmd.Stderr == nil {
		cmd.Stderr = &p.output
	}
	// A child that outlives the program must not keep Wait from returning.
	cmd.WaitDelay = time.Second
	require.NoError(t, cmd.Start(), "start %s", name)

	guard := exec.Command("sh", "-c", guardScript, "guard", strconv.Itoa(cmd.Process.Pid))
	lifeline, err := guard.StdinPipe()
	if err == nil {
		err = guard.Start()
	}
	go func() {
		defer close(p.exited)
		_ = cmd.Wait()
		if err == nil {
			_, _ = lifeline.Write([]byte("\n"))
			_ = guard.Wait()
		}
	}()
	t.Cleanup(func() {
		p.Kill()
		p.showIfFailed(t)
	})
	require.NoError(t, err, "start the guard of %s", name)
	return p
}

// Kill sends SIGKILL, and waits until the process is gone.
func (p *Process) Kill() {
	_ = p.cmd.Process.Signal(os.Kill)
	<-p.exited
}

// Freeze sends SIGSTOP, and waits until the process stands still. It does so until thaw is called.
func (p *Process) Freeze(t testing.TB) (thaw func()) {
	t.Helper()
	require.NoError(t, p.cmd.Process.Signal(syscall.SIGSTOP), "signal %s", p.name)
	var status syscall.WaitStatus
	err := error(syscall.EINTR)
	for errors.Is(err, syscall.EINTR) {
		_, err = syscall.Wait4(p.cmd.Process.Pid, &status, syscall.WUNTRACED, nil)
	}
	require.NoError(t, err, "wait for %s to stop", p.name)
	return func() { require.NoError(t, p.cmd.Process.Signal(syscall.SIGCONT), "signal %s", p.name) }
}

// Terminate sends SIGTERM, and returns the exit code as Wait does.
func (p *Process) Terminate(t testing.TB) int {
	t.Helper()
	require.NoError(t, p.cmd.Process.Signal(syscall.SIGTERM), "signal %s", p.name)
	return p.Wait(t)
}

// Wait returns the exit code, or -1 if a signal ended the process.
func (p *Process) Wait(t testing.TB) int {
	t.Helper()
	select {
	case <-p.exited:
	case <-time.After(Patience):
		require.FailNow(t, p.name+" did not exit")
	}
	return p.cmd.ProcessState.ExitCode()
}

// Running reports whether the process has yet to exit.
func (p *Process) Running() bool {
	select {
	case <-p.exited:
		return false
	default:
		return true
	}
}

// Output returns what the process has written so far.
func (p *Process) Output() string {
	p.output.mu.Lock()
	defer p.output.mu.Unlock()
	return p.output.text.String()
}

func (p *Process) showIfFailed(t testing.TB) {
	if text := strings.TrimSpace(p.Output()); t.Failed() && text != "" {
		lines := strings.Split(text, "\n")
		t.Logf("The last output of %s:\n%s", p.name, strings.Join(lines[max(0, len(lines)-shownLines):], "\n"))
	}
}

type output struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (o *output) Write(data []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.Write(data)
}
