package provider_test

import (
	"compress/gzip"
	"encoding/base64"
	"encoding/json"
	"io"
	"mime"
	"mime/multipart"
	"net/mail"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/drover-project/drover/internal/testing/seeded"
	v1 "github.com/drover-project/drover/pkg/api/v1"
	"github.com/drover-project/drover/pkg/provider"
)

// join runs the script in a real shell, with /etc/drover moved into dir, and returns what a kubelet is then given.
func join(t *testing.T, dir string, request provider.Request, providerID string, kubelet map[string]any) (args []string, config map[string]any) {
	script, err := request.JoinScript(providerID, kubelet)
	require.NoError(t, err)
	run := func(script string) string {
		shell := exec.Command("sh")
		shell.Dir, shell.Env = dir, []string{"PATH=" + dir + ":" + os.Getenv("PATH"), "KUBELET_EXTRA_ARGS=" + os.Getenv("KUBELET_EXTRA_ARGS")}
		shell.Stdin = strings.NewReader(strings.ReplaceAll(script, "/etc/drover", "./drover"))
		output, err := shell.CombinedOutput()
		require.NoError(t, err, string(output))
		return string(output)
	}
	read := func(name string) string {
		text, err := os.ReadFile(filepath.Join(dir, "drover", name))
		require.NoError(t, err)
		return string(text)
	}
	require.NoError(t, os.WriteFile(filepath.Join(dir, "kubelet"), []byte("#!/bin/sh\nprintf '%s\\0' \"$@\"\n"), 0o700))
	run(script + script)
	require.NoError(t, json.Unmarshal([]byte(read("kubelet.json")), &config))
	return strings.Split(run(read("run-kubelet")), "\x00"), config
}

func TestNobodysTextBecomesACommand(t *testing.T) {
	const hostile = `'"; touch ran $(touch ran) ` + "`touch ran`"
	dir, multiline := t.TempDir(), hostile+"\n_END\ntouch ran\nEND\n"+hostile
	args, config := join(t, dir, provider.Request{
		Name: multiline, Labels: map[string]string{"a": hostile, hostile: "b"},
		Taints: []*v1.NodeTaint{{Key: multiline, Value: multiline, Effect: v1.NodeTaint_NO_SCHEDULE}},
		Join:   provider.Join{APIServer: multiline, CA: multiline, Token: multiline},
	}, multiline, nil)

	assert.NoFileExists(t, filepath.Join(dir, "ran"))
	assert.Subset(t, args, []string{"--hostname-override=" + multiline, "--node-labels=" + hostile + "=b,a=" + hostile})
	assert.Equal(t, multiline, config["providerID"])
	assert.Equal(t, []any{map[string]any{"key": multiline, "value": multiline, "effect": "NoSchedule"}}, config["registerWithTaints"])
	token, err := os.Stat(filepath.Join(dir, "drover", "bootstrap.json"))
	require.NoError(t, err)
	assert.Equal(t, os.FileMode(0o600), token.Mode().Perm())

	_, err = provider.Request{Labels: map[string]string{"a": "b,node-role=x"}}.JoinScript("", nil)
	assert.ErrorIs(t, err, provider.ErrInvalid)
}

func TestTheNodeWinsOverTheClusterAndTheClusterOverTheProvider(t *testing.T) {
	_, config := join(t, t.TempDir(), provider.Request{
		Template: &v1.NodeTemplate{MaxPods: 64},
		Join:     provider.Join{Kubelet: map[string]any{"failSwapOn": true, "maxPods": 1}},
	}, "test://one", map[string]any{"cgroupDriver": "cgroupfs", "failSwapOn": false})
	assert.Subset(t, config, map[string]any{"cgroupDriver": "cgroupfs", "failSwapOn": true, "maxPods": 64.0, "rotateCertificates": true})
}

// leaves returns the bodies of a MIME document's parts, nested ones too.
func leaves(t require.TestingT, contentType, encoding string, body io.Reader) (found []string) {
	kind, parameters, err := mime.ParseMediaType(contentType)
	require.NoError(t, err)
	if !strings.HasPrefix(kind, "multipart/") {
		if encoding == "base64" {
			body = base64.NewDecoder(base64.StdEncoding, body)
		}
		if kind == "application/x-gzip" {
			body, err = gzip.NewReader(body)
			require.NoError(t, err)
		}
		text, err := io.ReadAll(body)
		require.NoError(t, err)
		return []string{string(text)}
	}
	for parts := multipart.NewReader(body, parameters["boundary"]); ; {
		part, err := parts.NextRawPart()
		if err == io.EOF {
			return found
		}
		require.NoError(t, err)
		found = append(found, leaves(t, part.Header.Get("Content-Type"), part.Header.Get("Content-Transfer-Encoding"), part)...)
	}
}

func partsOf(t require.TestingT, userData string) []string {
	document, err := provider.Request{UserData: userData}.CloudInit("test://one", nil)
	require.NoError(t, err)
	message, err := mail.ReadMessage(strings.NewReader(document))
	require.NoError(t, err)
	parts := leaves(t, message.Header.Get("Content-Type"), "", message.Body)
	require.Contains(t, parts[len(parts)-1], provider.StartKubelet)
	require.Contains(t, parts[len(parts)-2], "/etc/drover/kubelet.json")
	return parts[:len(parts)-2]
}

func TestAnyUserDataComesOutOfItsPartUnchanged(t *testing.T) {
	pieces := rapid.SampledFrom([]string{"\n", "\r\n", "--", "--drover-", "Content-Type: text/x-shellscript", "$(reboot)", "'", "é", "\x00", "runcmd: [a]"})
	seeded.Check(t, 500, func(t *rapid.T) {
		userData := "#cloud-config" + strings.Join(rapid.SliceOf(pieces).Draw(t, "pieces"), "")
		require.Equal(t, []string{userData}, partsOf(t, userData))
	})
	assert.Empty(t, partsOf(t, ""))
}

func TestUserDataThatIsMultipartItselfKeepsItsParts(t *testing.T) {
	userData := "Content-Type: multipart/mixed; boundary=b\nMIME-Version: 1.0\n\n" +
		"--b\nContent-Type: text/cloud-config\n\none\n--b\nContent-Type: text/x-shellscript\n\ntwo\n--b--\n"
	assert.Equal(t, []string{"one", "two"}, partsOf(t, userData))
}
