// Dist builds the release archives and their checksums. `make dist` runs it, in the root of the checkout.
//
// The same source, version and Go release give the same bytes on any machine, which the tar programs of Linux and
// macOS would not.
package main

import (
	"crypto/sha256"
	"flag"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

var (
	supported = []string{"darwin/amd64", "darwin/arm64", "linux/amd64", "linux/arm64"}
	// A version is also a part of a file's name, a linker flag and an image's tag.
	validVersion = regexp.MustCompile(`^[0-9A-Za-z][0-9A-Za-z._-]{0,127}$`)
)

func main() {
	version := flag.String("version", "", "the version that the binaries report")
	out := flag.String("out", "dist", "the folder to write to")
	flag.Parse()
	if err := release(*version, flag.Args(), *out); err != nil {
		fmt.Fprintln(os.Stderr, "dist:", err)
		os.Exit(1)
	}
}

// release writes nothing until every platform has been built.
func release(version string, platforms []string, out string) error {
	if err := validate(version, platforms); err != nil {
		return err
	}
	contents, err := readExtras(os.DirFS("."))
	if err != nil {
		return err
	}
	archives := map[string][]byte{}
	for _, platform := range platforms {
		goos, goarch, _ := strings.Cut(platform, "/")
		name := strings.Join([]string{"drover", version, goos, goarch}, "_")
		fmt.Println("Building", name)
		if contents[program], err = build(version, goos, goarch); err != nil {
			return fmt.Errorf("build for %s: %w", platform, err)
		}
		if archives[name+".tar.gz"], err = pack(name, contents); err != nil {
			return err
		}
	}
	return write(out, archives)
}

func validate(version string, platforms []string) error {
	if !validVersion.MatchString(version) {
		return fmt.Errorf("VERSION is %q; use up to 128 letters, digits, dots, dashes and underscores, as in v1.2.3", version)
	}
	if len(platforms) == 0 {
		return fmt.Errorf("PLATFORMS is empty; choose from %s", strings.Join(supported, " "))
	}
	for _, platform := range platforms {
		if !slices.Contains(supported, platform) {
			return fmt.Errorf("PLATFORMS has %q; choose from %s", platform, strings.Join(supported, " "))
		}
	}
	return nil
}

func build(version, goos, goarch string) ([]byte, error) {
	dir, err := os.MkdirTemp("", "drover-dist-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	path := filepath.Join(dir, program)
	cmd := exec.Command("go", "build", "-trimpath", "-ldflags=-s -w -X main.version="+version, "-o", path, "./cmd/drover")
	// Neither the builder's own settings, the workspace nor the state of git may reach the binary.
	cmd.Env = append(os.Environ(), "CGO_ENABLED=0", "GOOS="+goos, "GOARCH="+goarch,
		"GOAMD64=v1", "GOARM64=v8.0", "GOWORK=off", "GOFLAGS=-buildvcs=false")
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	if err := cmd.Run(); err != nil {
		return nil, err
	}
	return os.ReadFile(path)
}

// write replaces the archives of an earlier run, so that the checksums cover all that the folder has.
func write(out string, archives map[string][]byte) error {
	if err := os.MkdirAll(out, 0o755); err != nil {
		return err
	}
	earlier, err := os.ReadDir(out)
	if err != nil {
		return err
	}
	for _, entry := range earlier {
		if ours, _ := filepath.Match("drover_*_*_*.tar.gz", entry.Name()); ours {
			if err := os.Remove(filepath.Join(out, entry.Name())); err != nil {
				return err
			}
		}
	}
	var checksums []byte
	for _, name := range slices.Sorted(maps.Keys(archives)) {
		if err := os.WriteFile(filepath.Join(out, name), archives[name], 0o644); err != nil {
			return err
		}
		checksums = fmt.Appendf(checksums, "%x  %s\n", sha256.Sum256(archives[name]), name)
	}
	return os.WriteFile(filepath.Join(out, "checksums.txt"), checksums, 0o644)
}
