package machines_test

import (
	"archive/tar"
	"errors"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/moby/moby/client"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/drover-project/drover/e2e/testbed"
)

const droverImageName = "drover.test/drover:test"

// droverImage is built by deploy/Dockerfile, in the shared engine. It returns droverImageName.
var droverImage = testbed.Shared(func(t testing.TB) string {
	goImage(t)
	dockerCLI(t, "build", "--network=none", "--file=deploy/Dockerfile", "--tag="+droverImageName, ".")
	return droverImageName
})

// prebuiltGo does nothing but put a binary that was built outside where `go build -o` asks for it.
const prebuiltGo = `#!/bin/sh
while [ $# -gt 0 ]; do
	[ "$1" != -o ] || cp /prebuilt/drover "$2" || exit
	shift
done
`

// goImage stands in for the image of the Dockerfile's first stage, in which a real build would take minutes.
var goImage = testbed.Shared(func(t testing.TB) string {
	const name = "golang:1.26"
	authority, err := os.ReadFile(testbed.NewAuthority(t).File)
	require.NoError(t, err)
	content := files{"/bin/go": []byte(prebuiltGo), "/etc/ssl/certs/ca-certificates.crt": authority}
	content.copy(t, "/prebuilt/drover", testbed.StaticDrover(t))
	content.addPrograms(t, "/bin", "busybox")
	sharedEngine(t).buildImage(t, name, "scratch", content, installShell)
	return name
})

func TestTheImageRunsWithoutRootAndHoldsOnlyWhatDroverNeeds(t *testing.T) {
	t.Parallel()
	image := droverImage(t)
	assert.Equal(t, "65532:65532\n", dockerCLI(t, "inspect", "--format={{.Config.User}}", image))

	name := randomName("image")
	t.Cleanup(func() { dockerCLI(t, "rm", "--force", name) })
	dockerCLI(t, "run", "--detach", "--name="+name, "--network=none", image, "dev", "--boot-time=0s")
	await(t, "drover dev, which needs a folder in /tmp", func() bool { return strings.Contains(sharedEngine(t).log(name, "all"), "127.0.0.1:7420") })

	exported, err := sharedEngine(t).engine.ContainerExport(t.Context(), name, client.ContainerExportOptions{})
	require.NoError(t, err)
	defer exported.Close()
	var held []string
	for archive := tar.NewReader(exported); ; {
		file, err := archive.Next()
		if errors.Is(err, io.EOF) {
			break
		}
		require.NoError(t, err)
		// The engine adds empty files to mount its own over.
		if file.Size > 0 && !strings.HasPrefix(file.Name, "tmp/") {
			held = append(held, file.Name)
		}
	}
	assert.ElementsMatch(t, []string{"usr/local/bin/drover", "etc/ssl/certs/ca-certificates.crt"}, held)
}

// The stand-in for Go compiles nothing, so it would not miss a file that .dockerignore keeps out.
func TestTheBuildGetsAllThatDroverIsMadeOfAndNoCredential(t *testing.T) {
	t.Parallel()
	droverImage(t)
	name, dir := randomName("build"), t.TempDir()
	dockerCLI(t, "build", "--network=none", "--file=deploy/Dockerfile", "--target=build", "--tag="+name, ".")
	dockerCLI(t, "create", "--name="+name, "--network=none", name, "sh")
	t.Cleanup(func() { dockerCLI(t, "rm", name) })
	dockerCLI(t, "cp", name+":/src/.", dir)

	list := exec.Command("go", "list", "-deps", "-f={{/**/}}", "./cmd/drover")
	list.Dir, list.Env = dir, append(os.Environ(), "GOWORK=off")
	output, err := list.CombinedOutput()
	require.NoError(t, err, "%s", output)
	for _, withKubeconfig := range []string{"deploy/compose", "examples/docker"} {
		assert.NoDirExists(t, filepath.Join(dir, withKubeconfig))
	}
}
