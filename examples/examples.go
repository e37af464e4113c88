// Package examples holds node groups and workloads to copy.
//
// It builds them into `drover demo`, and is not for other programs: any release may change it.
package examples

import "embed"

// Files has the folders groups, for `drover apply`, and workloads, for `drover sim apply` or kubectl.
//
//go:embed groups workloads
var Files embed.FS
