// Package dashboard serves the web page's files. They hold no data: the page gets that from the API, as any client does.
package dashboard

import (
	"bytes"
	"crypto/sha256"
	"embed"
	"fmt"
	"net/http"
	"path"
	"time"
)

// policy lets the page load only its own files and call only its own origin, and makes a browser refuse to parse a string as HTML.
const policy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"

//go:embed static
var static embed.FS

// contentTypes is used instead of package mime, whose answers depend on the host's own tables.
var contentTypes = map[string]string{
	".html": "text/html; charset=utf-8",
	".css":  "text/css; charset=utf-8",
	".js":   "text/javascript; charset=utf-8",
	".svg":  "image/svg+xml",
}

// Serve answers a GET or HEAD of one of the dashboard's files. For any other request it writes nothing, and returns false.
func Serve(w http.ResponseWriter, r *http.Request) bool {
	if r.Method != http.MethodGet && r.Method != http.MethodHead {
		return false
	}
	name, found := fileAt(r.URL.Path)
	if !found {
		return false
	}
	content, err := static.ReadFile(name)
	if err != nil {
		return false
	}
	header := w.Header()
	header.Set("Content-Type", contentTypes[path.Ext(name)])
	header.Set("Content-Security-Policy", policy)
	header.Set("X-Content-Type-Options", "nosniff")
	header.Set("Referrer-Policy", "no-referrer")
	header.Set("Cross-Origin-Opener-Policy", "same-origin")
	// The browser revalidates each file, so that it never mixes the scripts of two releases.
	header.Set("Cache-Control", "no-cache")
	header.Set("ETag", fmt.Sprintf(`"%.12x"`, sha256.Sum256(content)))
	http.ServeContent(w, r, name, time.Time{}, bytes.NewReader(content))
	return true
}

func fileAt(urlPath string) (name string, found bool) {
	if urlPath == "/" {
		return "static/index.html", true
	}
	folder, file := path.Split(urlPath)
	return "static/" + file, folder == "/dashboard/" && file != "index.html"
}
