// Package compose prepares the volumes of docker-compose.yml, whose images have no shell to do that.
package compose

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/drover-project/drover/internal/platform/files"
)

// owner is a file's user and group.
type owner struct{ uid, gid int }

// imageUser is the USER of deploy/Dockerfile.
var imageUser = owner{65532, 65532}

// Command returns `drover compose-setup`. It is hidden, because it only has to work with the docker-compose.yml of the
// same commit.
func Command() *cobra.Command {
	return &cobra.Command{
		Use: "compose-setup KUBERNETES_PORT", Short: "Prepare the volumes of docker-compose.yml", Hidden: true, Args: cobra.ExactArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			if err := setUp("/", args[0], imageUser); err != nil {
				return err
			}
			_, err := fmt.Fprintln(command.OutOrStdout(), "For kubectl: export KUBECONFIG=$PWD/deploy/compose/kubeconfig")
			return err
		},
	}
}

// setUp fills the folders that are mounted in root. It is safe to repeat, also after it was killed.
func setUp(root, port string, drover owner) error {
	if number, err := strconv.ParseUint(port, 10, 16); err != nil || number == 0 {
		return fmt.Errorf("DROVER_KUBERNETES_PORT is %q; use a port from 1 to 65535", port)
	}
	// The kubeconfig goes to whoever owns the checkout.
	host, err := os.Stat(filepath.Join(root, "host"))
	if err != nil {
		return fmt.Errorf("this command is for the setup container of docker-compose.yml: %w", err)
	}
	user := host.Sys().(*syscall.Stat_t)

	keys := filepath.Join(root, "keys")
	if err := writeKeysOnce(keys, drover); err != nil {
		return fmt.Errorf("make the keys: %w", err)
	}
	if err := os.Chown(filepath.Join(root, "machines"), drover.uid, drover.gid); err != nil {
		return err
	}
	if err := copySelf(filepath.Join(root, "probe", "drover")); err != nil {
		return err
	}
	text, err := kubeconfig(keys, "127.0.0.1:"+port)
	if err != nil {
		return err
	}
	return write(filepath.Join(root, "host", "kubeconfig"), text, 0o600, &owner{int(user.Uid), int(user.Gid)})
}

// copySelf copies this program, so that containers of other images can run `drover health`.
func copySelf(path string) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	program, err := os.ReadFile(self)
	if err != nil {
		return err
	}
	return write(path, program, 0o755, nil)
}

// write replaces a file in one step, since running containers may be reading it.
func write(path string, data []byte, mode fs.FileMode, to *owner) error {
	return files.Replace(path, mode, files.Options{}, func(file *os.File) error {
		_, err := file.Write(data)
		if to != nil {
			err = errors.Join(err, file.Chown(to.uid, to.gid))
		}
		return err
	})
}
