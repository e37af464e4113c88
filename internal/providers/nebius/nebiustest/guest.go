package nebiustest

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"errors"
	"io"
	"mime"
	"mime/multipart"
	"net/mail"
	"net/textproto"
	"regexp"
	"strings"
)

// Part is one leaf of a cloud-init document.
type Part struct{ Type, Filename, Text string }

// Parts takes a cloud-init document apart, nested ones too, as an instance does at its first boot.
func Parts(document string) ([]Part, error) {
	message, err := mail.ReadMessage(strings.NewReader(document))
	if err != nil {
		return nil, err
	}
	return leaves(textproto.MIMEHeader(message.Header), message.Body)
}

func leaves(header textproto.MIMEHeader, body io.Reader) (parts []Part, err error) {
	kind, params, err := mime.ParseMediaType(header.Get("Content-Type"))
	if err != nil {
		return nil, err
	}
	if !strings.HasPrefix(kind, "multipart/") {
		if header.Get("Content-Transfer-Encoding") == "base64" {
			body = base64.NewDecoder(base64.StdEncoding, body)
		}
		if kind == "application/x-gzip" {
			if body, err = gzip.NewReader(body); err != nil {
				return nil, err
			}
		}
		text, err := io.ReadAll(body)
		if kind == "application/x-gzip" && bytes.HasPrefix(text, []byte("#!")) {
			kind = "text/x-shellscript"
		}
		_, disposition, _ := mime.ParseMediaType(header.Get("Content-Disposition"))
		return []Part{{kind, disposition["filename"], string(text)}}, err
	}
	for reader := multipart.NewReader(body, params["boundary"]); ; {
		part, err := reader.NextPart()
		if errors.Is(err, io.EOF) {
			return parts, nil
		} else if err != nil {
			return nil, err
		}
		inner, err := leaves(part.Header, part)
		if err != nil {
			return nil, err
		}
		parts = append(parts, inner...)
	}
}

var joinFile = regexp.MustCompile(`(?m)^base64 -d >/etc/drover/(\S+) <<'_END'\n(.*)\n_END$`)

// JoinFiles returns what a cloud-init document would write under /etc/drover, by name. It runs nothing.
func JoinFiles(document string) (map[string]string, error) {
	parts, err := Parts(document)
	files := map[string]string{}
	for _, part := range parts {
		if part.Type != "text/x-shellscript" {
			continue
		}
		for _, match := range joinFile.FindAllStringSubmatch(part.Text, -1) {
			text, bad := base64.StdEncoding.DecodeString(match[2])
			files[match[1]], err = string(text), errors.Join(err, bad)
		}
	}
	return files, err
}
