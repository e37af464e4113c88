package testbed

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"runtime"
	"slices"
	"syscall"
)

// initScript is process 1, which reaps orphans. Its empty /run hides the sockets of the host's own daemons.
const initScript = `set -e
mount --make-rprivate /
mount -t proc proc /proc
mount -t tmpfs tmpfs /run
%s
ip link set lo up
"$@"
exit`

// RunInNamespaces runs this test binary again, in new network, mount and pid namespaces with no route out. All its
// processes, mounts, interfaces and temporary files end with it. It needs root, and a package directly under e2e.
//
// The shell script setup runs there first. The new process gets env too, by which its TestMain knows that it is inside.
func RunInNamespaces(setup string, env ...string) (err error) {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGQUIT, syscall.SIGPIPE)
	defer stop()
	root, err := filepath.Abs("../..")
	if err != nil {
		return err
	}
	scratch, err := os.MkdirTemp("", "drover-e2e-")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(scratch)) }()
	// Inside, Go could download no module.
	if output, err := exec.CommandContext(ctx, "go", "-C", root, "list", "-deps", "-f={{/**/}}", "./cmd/drover").CombinedOutput(); err != nil {
		return fmt.Errorf("fetch the modules of drover: %w\n%s", err, output)
	}

	tests := exec.CommandContext(ctx, "sh", append([]string{"-c", fmt.Sprintf(initScript, setup), "init"}, os.Args...)...)
	tests.Stdout, tests.Stderr = os.Stdout, os.Stderr
	tests.Env = slices.Concat(os.Environ(), env, []string{
		"TMPDIR=" + scratch, "PATH=" + filepath.Join(root, ".tools", "bin") + ":" + os.Getenv("PATH"), "NO_PROXY=*", "no_proxy=*",
	})
	tests.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWNET | syscall.CLONE_NEWNS | syscall.CLONE_NEWPID, Pdeathsig: syscall.SIGKILL}
	// Pdeathsig comes when the thread ends.
	runtime.LockOSThread()
	if err := tests.Start(); err != nil {
		return fmt.Errorf("these tests need namespaces of their own, and so CAP_SYS_ADMIN: %w", err)
	}
	return tests.Wait()
}
