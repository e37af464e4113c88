package machines_test

import (
	"archive/tar"
	"bytes"
	"encoding/json"
	"io"
	"maps"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/moby/moby/client"
	"github.com/stretchr/testify/require"

	"github.com/drover-project/drover/e2e/testbed"
)

// The images are made of local programs, so that the tests pull nothing.
const (
	// nodeImage stands in for that of deploy/node, and has its entrypoint.
	nodeImage  = "drover-node:test"
	entrypoint = "/usr/local/bin/drover-node"
	// webImage is on every node. It answers "ok" on port 8080, and for five more seconds once it is told to stop.
	webImage = "drover.test/web:1"
	// pauseImage has the name that the entrypoint gives to containerd.
	pauseImage = "registry.k8s.io/pause:3.10"
)

// installShell is the line that gives an image with /bin/busybox its shell and the usual programs.
const installShell = `RUN ["/bin/busybox", "--install", "-s", "/bin"]`

// files are those of an image, by their absolute paths. All are executable, and a path that ends in "/" is a folder.
type files map[string][]byte

var libraryPath = regexp.MustCompile(`(/\S+) \(0x`)

func (f files) copy(t testing.TB, to, from string) {
	t.Helper()
	data, err := os.ReadFile(from)
	require.NoError(t, err)
	f[to] = data
}

// addPrograms puts programs of .tools/bin or PATH into a folder, and adds the libraries that they need.
func (f files) addPrograms(t testing.TB, folder string, names ...string) {
	t.Helper()
	for _, name := range names {
		f.copy(t, path.Join(folder, name), testbed.Tool(t, name))
		// ldd fails for a static program, which needs none.
		needs, _ := toolCommand(t, "ldd", testbed.Tool(t, name)).Output()
		if bytes.Contains(needs, []byte("statically linked")) {
			// Such a program needs no library, but it does need the loader, which ldd names only for others.
			needs, _ = toolCommand(t, "ldd", testbed.Tool(t, "sh")).Output()
		}
		require.NotContains(t, string(needs), "not found", "the libraries of %s", name)
		for _, match := range libraryPath.FindAllStringSubmatch(string(needs), -1) {
			f.copy(t, strings.TrimPrefix(match[1], filepath.Join(testbed.Root(t), ".tools/debian")), match[1])
		}
	}
}

// buildImage makes an image of a base, which may be "scratch", these files, and then more lines of a Dockerfile.
func (s *site) buildImage(t testing.TB, name, base string, content files, instructions ...string) {
	t.Helper()
	var archive bytes.Buffer
	writer := tar.NewWriter(&archive)
	add := func(name string, data []byte) {
		require.NoError(t, writer.WriteHeader(&tar.Header{Name: name, Mode: 0o755, Size: int64(len(data))}))
		_, err := writer.Write(data)
		require.NoError(t, err)
	}
	add("Dockerfile", []byte("FROM "+base+"\nCOPY root/ /\n"+strings.Join(instructions, "\n")))
	for name, data := range content {
		add("root"+name, data)
	}
	require.NoError(t, writer.Close())

	built, err := s.engine.ImageBuild(t.Context(), &archive, client.ImageBuildOptions{Tags: []string{name}, ForceRemove: true, NetworkMode: "none"})
	require.NoError(t, err)
	defer built.Body.Close()
	for progress := json.NewDecoder(built.Body); progress.More(); {
		var step struct{ Error string }
		require.NoError(t, progress.Decode(&step))
		require.Empty(t, step.Error, "building %s", name)
	}
}

var sharedNodeImage = testbed.Shared(func(t testing.TB) string {
	sharedEngine(t).buildNodeImage(t)
	return nodeImage
})

func (s *site) buildNodeImage(t testing.TB) {
	busybox := files{}
	busybox.addPrograms(t, "/bin", "busybox")
	s.buildImage(t, pauseImage, "scratch", busybox, `ENTRYPOINT ["/bin/busybox", "sleep", "inf"]`)
	s.buildImage(t, webImage, pauseImage, files{"/www/index.html": []byte("ok")},
		`ENTRYPOINT ["/bin/busybox", "sh", "-c", "trap 'busybox sleep 5; exit' TERM; busybox httpd -f -p 8080 -h /www & wait"]`)
	saved, err := s.engine.ImageSave(t.Context(), []string{pauseImage, webImage})
	require.NoError(t, err)
	defer saved.Close()
	images, err := io.ReadAll(saved)
	require.NoError(t, err)

	node := files{
		"/usr/share/drover/images/tests.tar": images,
		"/etc/passwd":                        []byte("root:x:0:0::/root:/bin/sh\n"),
		"/etc/group":                         []byte("root:x:0:\n"),
		"/root/":                             nil, "/tmp/": nil, "/var/log/": nil,
	}
	maps.Copy(node, busybox)
	node.copy(t, entrypoint, filepath.Join(testbed.Root(t), "deploy/node/entrypoint.sh"))
	node.addPrograms(t, "/bin", "sh", "mount", "umount", "ip", "iptables", "containerd", "containerd-shim-runc-v2", "ctr", "runc", "kubelet")
	node.addPrograms(t, "/opt/cni/bin", "ptp", "host-local", "loopback")
	extensions, err := filepath.Glob(iptablesExtensions(t) + "/lib[ix]*t_*.so")
	require.NoError(t, err)
	for _, extension := range extensions {
		node.copy(t, "/usr/lib/xtables/"+filepath.Base(extension), extension)
	}
	s.buildImage(t, nodeImage, "scratch", node,
		`RUN ["/bin/sh", "-c", "busybox --install -s /bin; ln -s /run /var/run; chmod 1777 /tmp"]`,
		"ENV XTABLES_LIBDIR=/usr/lib/xtables", `ENTRYPOINT ["/bin/sh", "`+entrypoint+`"]`)
}
