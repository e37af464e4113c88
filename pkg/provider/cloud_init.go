package provider

import (
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"io"
	"regexp"
	"sync"
)

var (
	mimeDocument = regexp.MustCompile(`(?i)\A(content-type|mime-version):`)
	notPlainText = regexp.MustCompile(`[^\n\t -~]`)
)

// CloudInit returns a multipart cloud-init document of the user's data, and after it JoinScript and StartKubelet.
// It is a secret. The arguments are those of JoinScript.
func (r Request) CloudInit(providerID string, kubelet map[string]any) (string, error) {
	script, err := r.writeFiles(providerID, kubelet)
	if err != nil {
		return "", err
	}
	// The boundary is the hash of the user's data, so it can't occur in that data.
	sum := sha256.Sum256([]byte(r.UserData))
	boundary := fmt.Sprintf("drover-%x", sum[:16])
	document := fmt.Sprintf("Content-Type: multipart/mixed; boundary=%q\nMIME-Version: 1.0\n\n", boundary)
	if r.UserData != "" {
		document += "--" + boundary + "\n" + userPart(r.UserData) + "\n"
	}
	// cloud-init runs scripts in the order of their names, so the user's commands, which may install the kubelet, go first.
	return document + "--" + boundary + "\nContent-Type: text/x-shellscript\nContent-Disposition: attachment; filename=\"zz-drover-join\"\n\n" +
		"#!/bin/sh\n" + script + "\n--" + boundary + "\n" + startPart() + "\n--" + boundary + "--\n", nil
}

// startPart is the same for every node. It is compressed to leave room for the user's data.
var startPart = sync.OnceValue(func() string {
	var packed bytes.Buffer
	writer, _ := gzip.NewWriterLevel(&packed, gzip.BestCompression)
	_, _ = io.WriteString(writer, "#!/bin/sh\n"+writePrograms+StartKubelet)
	_ = writer.Close()
	return "Content-Type: application/x-gzip\nContent-Transfer-Encoding: base64\nContent-Disposition: attachment; filename=\"zz-drover-start\"\n\n" +
		base64.StdEncoding.EncodeToString(packed.Bytes())
})

// userPart leaves it to cloud-init to tell the kind of the data from its first line, as it does for data that stands alone.
func userPart(data string) string {
	switch {
	case mimeDocument.MatchString(data):
		return data
	case notPlainText.MatchString(data):
		return "Content-Type: text/plain; charset=utf-8\nContent-Transfer-Encoding: base64\n\n" + base64.StdEncoding.EncodeToString([]byte(data))
	default:
		return "Content-Type: text/plain\n\n" + data
	}
}
