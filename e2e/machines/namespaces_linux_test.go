package machines_test

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/drover-project/drover/e2e/testbed"
)

// hostSysctls are those that a kubelet sets unless the entrypoint hides them.
var hostSysctls = []string{
	"vm/overcommit_memory", "vm/panic_on_oom", "kernel/panic", "kernel/panic_on_oops", "kernel/keys/root_maxkeys", "kernel/keys/root_maxbytes",
}

// runInNamespaces runs this program again, and then removes the cgroups of its containers, which no namespace ends.
func runInNamespaces() error {
	if os.Geteuid() != 0 {
		return errors.New("these tests start a Docker engine, which needs root; `make e2e E2E_PACKAGES=.` runs the others")
	}
	cgroup, sysctls := randomName("drover-machines"), readSysctls()
	err := testbed.RunInNamespaces("", envCgroup+"="+cgroup, "DOCKER_HOST="+engineHost)
	err = errors.Join(err, removeCgroup(cgroup))
	if now := readSysctls(); !slices.Equal(now, sysctls) {
		err = errors.Join(err, fmt.Errorf("the host's %v went from %q to %q", hostSysctls, sysctls, now))
	}
	return err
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
