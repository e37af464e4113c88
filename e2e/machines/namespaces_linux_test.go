package machines_test

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"runtime"
	"slices"
	"syscall"
)

// initScript is process 1, which reaps orphans. Its empty /run hides the sockets of the host's own engine.
const initScript = `set -e
mount --make-rprivate /
mount -t proc proc /proc
mount -t tmpfs tmpfs /run
ip link set lo up
"$@"
exit`

// hostSysctls are those that a kubelet sets unless the entrypoint hides them.
var hostSysctls = []string{
	"vm/overcommit_memory", "vm/panic_on_oom", "kernel/panic", "kernel/panic_on_oops", "kernel/keys/root_maxkeys", "kernel/keys/root_maxbytes",
}

// runInNamespaces runs this program again. Its processes, mounts and interfaces end with its namespaces, which leaves
// only files and cgroups to remove.
func runInNamespaces() (err error) {
	if os.Geteuid() != 0 {
		return errors.New("these tests start a Docker engine, which needs root; `make e2e E2E_PACKAGES=.` runs the others")
	}
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGQUIT, syscall.SIGPIPE)
	defer stop()
	root, err := filepath.Abs("../..")
	if err != nil {
		return err
	}
	scratch, err := os.MkdirTemp("", "drover-machines-")
	if err != nil {
		return err
	}
	cgroup, sysctls := filepath.Base(scratch), readSysctls()
	defer func() {
		err = errors.Join(err, removeCgroup(cgroup), os.RemoveAll(scratch))
		if now := readSysctls(); !slices.Equal(now, sysctls) {
			err = errors.Join(err, fmt.Errorf("the host's %v went from %q to %q", hostSysctls, sysctls, now))
		}
	}()
	// Inside, Go could download no module.
	if output, err := exec.CommandContext(ctx, "go", "-C", root, "list", "-deps", "-f={{/**/}}", "./cmd/drover").CombinedOutput(); err != nil {
		return fmt.Errorf("fetch the modules of drover: %w\n%s", err, output)
	}

	tests := exec.CommandContext(ctx, "sh", append([]string{"-c", initScript, "init"}, os.Args...)...)
	tests.Stdout, tests.Stderr = os.Stdout, os.Stderr
	tests.Env = append(os.Environ(), envCgroup+"="+cgroup, "TMPDIR="+scratch,
		"PATH="+filepath.Join(root, ".tools", "bin")+":"+os.Getenv("PATH"), "DOCKER_HOST="+engineHost, "NO_PROXY=*", "no_proxy=*")
	tests.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWNET | syscall.CLONE_NEWNS | syscall.CLONE_NEWPID, Pdeathsig: syscall.SIGKILL}
	// Pdeathsig comes when the thread ends.
	runtime.LockOSThread()
	if err := tests.Start(); err != nil {
		return fmt.Errorf("these tests need namespaces of their own, and so CAP_SYS_ADMIN: %w", err)
	}
	return tests.Wait()
}

func readSysctls() []string {
	var values []string
	for _, name := range hostSysctls {
		value, _ := os.ReadFile("/proc/sys/" + name)
		values = append(values, string(value))
	}
	return values
}

// removeCgroup removes the group and all below it: from each hierarchy of cgroup v1, or from the one of v2.
func removeCgroup(name string) (err error) {
	tops, _ := filepath.Glob("/sys/fs/cgroup/*/" + name)
	var groups []string
	for _, top := range append(tops, "/sys/fs/cgroup/"+name) {
		_ = filepath.WalkDir(top, func(path string, entry fs.DirEntry, err error) error {
			if err == nil && entry.IsDir() {
				groups = append(groups, path)
			}
			return nil
		})
	}
	for _, group := range slices.Backward(groups) {
		// Hierarchies that share a mount are found under each of their names.
		if failure := os.Remove(group); !errors.Is(failure, fs.ErrNotExist) {
			err = errors.Join(err, failure)
		}
	}
	return err
}
