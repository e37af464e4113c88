package libvirt

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/url"
	"path"
	"slices"
	"strconv"
	"strings"
)

const defaultSocket = "/var/run/libvirt/libvirt-sock"

// transports has each way to reach a hypervisor, with the options that its URI may have. Every option is a path.
var transports = map[string]struct {
	port    string
	options []string
}{
	"unix": {"", []string{"socket"}},
	"ssh":  {"22", []string{"socket", "keyfile", "known_hosts"}},
	"tls":  {"16514", []string{"pkipath"}},
}

// endpoint is a hypervisor's URI, taken apart.
type endpoint struct {
	transport string
	// address is HOST:PORT, or empty for a local socket.
	address, user, socket string
	// driver is the URI that the daemon is asked for once it is reached.
	driver  string
	options url.Values
}

// String names the hypervisor. It is the same for URIs that differ only in how they log in.
func (e endpoint) String() string {
	switch {
	case e.transport == "unix":
		return e.socket
	case e.socket != defaultSocket:
		return e.address + e.socket
	default:
		return e.address
	}
}

// parseURI accepts only URIs whose connection is local, or both encrypted and verified: a machine's seed holds a token
// for the cluster. Its errors quote no part of the URI that could be a password.
func parseURI(text string) (endpoint, error) {
	const examples = "qemu:///system, qemu+ssh://USER@HOST/system or qemu+tls://HOST/system"
	uri, err := url.Parse(text)
	if err != nil || uri.Fragment != "" || uri.Opaque != "" {
		return endpoint{}, errors.New("it is malformed; write it like " + examples)
	}
	driver, transport, _ := strings.Cut(uri.Scheme, "+")
	if transport == "" {
		transport = "unix"
		if uri.Host != "" {
			transport = "tls"
		}
	}
	kind, known := transports[transport]
	options, badOptions := url.ParseQuery(uri.RawQuery)
	_, hasPassword := uri.User.Password()
	port, badPort := strconv.ParseUint(cmp.Or(uri.Port(), kind.port), 10, 16)
	switch {
	case transport == "tcp":
		return endpoint{}, errors.New("qemu+tcp would send each node's bootstrap token in the clear; use qemu+ssh or qemu+tls")
	case driver != "qemu" || !known:
		return endpoint{}, errors.New("it is no URI that Drover can dial; write it like " + examples)
	case hasPassword:
		return endpoint{}, errors.New("it holds a password; remove that, and give an ssh key with ?keyfile=PATH")
	case transport == "unix" && uri.Host != "":
		return endpoint{}, errors.New("a Unix socket has no host; write it like qemu+unix:///system?socket=PATH")
	case transport != "unix" && (uri.Hostname() == "" || badPort != nil || port == 0):
		return endpoint{}, errors.New("it has no host, or a port outside 1 to 65535; write it like " + examples)
	case (transport == "ssh") != (uri.User.Username() != ""):
		return endpoint{}, errors.New("qemu+ssh needs a user, and no other transport takes one; write it like " + examples)
	case uri.Path != "/system" && uri.Path != "/session":
		return endpoint{}, errors.New("its path is neither /system nor /session; write it like " + examples)
	case badOptions != nil:
		return endpoint{}, errors.New("its options are malformed; write them like ?socket=PATH&keyfile=PATH")
	case uri.Path == "/session" && !options.Has("socket"):
		return endpoint{}, errors.New("a session daemon has a socket of its own; add one such as ?socket=/run/user/1000/libvirt/libvirt-sock")
	}
	if err := checkOptions(options, kind.options); err != nil {
		return endpoint{}, err
	}
	endpoint := endpoint{
		transport: transport, user: uri.User.Username(), socket: cmp.Or(options.Get("socket"), defaultSocket),
		driver: "qemu://" + uri.Path, options: options,
	}
	if transport != "unix" {
		endpoint.address = net.JoinHostPort(strings.ToLower(uri.Hostname()), strconv.FormatUint(port, 10))
	}
	return endpoint, nil
}

func checkOptions(options url.Values, allowed []string) error {
	for _, name := range slices.Sorted(maps.Keys(options)) {
		switch {
		case name == "no_verify" || name == "known_hosts_verify":
			return fmt.Errorf("with %s, whoever answers could get each node's bootstrap token; remove it, and trust the hypervisor's key or authority", name)
		case !slices.Contains(allowed, name):
			return fmt.Errorf("it has the option %.40q; this transport takes only %s", name, strings.Join(allowed, ", "))
		case len(options[name]) > 1 || !path.IsAbs(options.Get(name)):
			return fmt.Errorf("its option %s is not one absolute path; give one that starts with /", name)
		}
	}
	return nil
}
