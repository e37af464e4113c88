package libvirt

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAURINamesItsHypervisorHoweverItLogsIn(t *testing.T) {
	for uri, name := range map[string]string{
		"qemu:///system":                                "/var/run/libvirt/libvirt-sock",
		"qemu+unix:///session?socket=/run/a":            "/run/a",
		"qemu+ssh://me@KVM/system?keyfile=/key":         "kvm:22",
		"qemu+ssh://me@[::1]:2222/system?socket=/run/a": "[::1]:2222/run/a",
		"qemu+tls://kvm/system?pkipath=/pki":            "kvm:16514",
		"qemu://kvm/system":                             "kvm:16514",
	} {
		endpoint, err := parseURI(uri)
		require.NoError(t, err, uri)
		assert.Equal(t, name, endpoint.String())
	}
}

func TestAURIThatIsUnsafeOrWouldBeMisreadIsRefused(t *testing.T) {
	for uri, problem := range map[string]string{
		"qemu+tcp://kvm/system":                            "in the clear",
		"qemu+tls://kvm/system?no_verify=1":                "whoever answers",
		"qemu+ssh://me@kvm/system?known_hosts_verify=auto": "whoever answers",
		"qemu+ssh://me:hunter2@kvm/system":                 "holds a password",
		"qemu+ssh://me:hunter2%@kvm/system":                "malformed",
		"qemu+ssh://kvm/system":                            "needs a user",
		"qemu+ssh://me@kvm:0/system":                       "port outside",
		"qemu+ssh://me@kvm/system?command=ssh":             "takes only socket, keyfile, known_hosts",
		"qemu+ssh://me@kvm/system?keyfile=id_rsa":          "absolute path",
		"qemu+libssh://me@kvm/system":                      "no URI that Drover can dial",
		"xen:///system":                                    "no URI that Drover can dial",
		"qemu+unix://kvm/system":                           "has no host",
		"qemu://system":                                    "neither /system nor /session",
		"qemu:///session":                                  "socket of its own",
	} {
		_, err := parseURI(uri)
		require.ErrorContains(t, err, problem, uri)
		assert.NotContains(t, err.Error(), "hunter2")
	}
}
