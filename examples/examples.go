// Package examples holds node groups and workloads to copy.
package examples

import (
	"embed"
	"io/fs"
)

//go:embed groups workloads
var files embed.FS

// Files has the folders groups, for `drover apply`, and workloads, for `drover sim apply` or kubectl.
var Files fs.FS = files
