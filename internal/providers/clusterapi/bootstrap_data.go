package clusterapi

import (
	"strings"

	"github.com/drover-project/drover/pkg/provider"
)

// sentinelPart has systemd write the file by which the contract tells an infrastructure provider that a machine has
// bootstrapped, once the machine has passed its check. cloud-init runs it just before zz-drover-start, by its name.
const sentinelPart = `Content-Type: text/x-shellscript
Content-Disposition: attachment; filename="zz-drover-sentinel"

#!/bin/sh
set -eu
mkdir -p /etc/systemd/system/drover-kubelet.service.d
cat >/etc/systemd/system/drover-kubelet.service.d/cluster-api.conf <<'END'
[Service]
ExecStartPost=-/bin/sh -c 'mkdir -p /run/cluster-api && echo success >/run/cluster-api/bootstrap-success.complete'
END
`

// bootstrapData is a secret. The kubelet gets no provider ID, since only the infrastructure provider knows it. See LinkNode.
func bootstrapData(request provider.Request) (string, error) {
	document, err := request.CloudInit("", nil)
	if err != nil {
		return "", err
	}
	// The last line is the delimiter, with "--" after it.
	open := strings.TrimSuffix(document, "--\n")
	delimiter := open[strings.LastIndexByte(open, '\n')+1:]
	return open + "\n" + sentinelPart + "\n" + delimiter + "--\n", nil
}
