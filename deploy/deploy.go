// Package deploy builds a file of the Helm chart into `drover doctor`.
//
// It is not for other programs: any release may change it.
package deploy

import _ "embed"

// Permissions is the YAML of what each service may do in a cluster.
//
//go:embed chart/files/permissions.yaml
var Permissions []byte
