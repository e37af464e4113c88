package vm_test

import (
	"crypto/rand"
	"encoding/binary"
	"io"
	"net"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
)

// The numbers of some procedures in libvirt's protocol.
const (
	procDestroy      = 12
	procDefine       = 11
	procSetAutostart = 29
	procCreateVolume = 93
	procDeleteVolume = 94
	procStart        = 196
	procUpload       = 208
	procUndefine     = 231
	procSetMetadata  = 264
)

// libvirtRelay stands between the provider and a libvirtd, to break their connections.
type libvirtRelay struct {
	socket string
	// down ends every connection at its next packet.
	down atomic.Bool
	// onReply is told each reply's procedure, once the daemon has done the work. If it returns false, the connection ends there.
	onReply atomic.Pointer[func(procedure uint32) bool]
}

func libvirtSocket(h *hypervisor) string {
	_, socket, _ := strings.Cut(h.URI, "socket=")
	return socket
}

func startLibvirtRelay(t *testing.T, h *hypervisor) *libvirtRelay {
	relay := &libvirtRelay{socket: "/run/relay-" + rand.Text()}
	listener, err := net.Listen("unix", relay.socket)
	require.NoError(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	go func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			go relay.serve(client, libvirtSocket(h))
		}
	}()
	return relay
}

func (r *libvirtRelay) serve(client net.Conn, socket string) {
	defer client.Close()
	daemon, err := net.Dial("unix", socket)
	if err != nil {
		return
	}
	go func() {
		_, _ = io.Copy(daemon, client)
		_ = daemon.Close()
	}()
	for {
		// A packet starts with its length, program, version and procedure.
		var head [16]byte
		if _, err := io.ReadFull(daemon, head[:]); err != nil || r.down.Load() {
			return
		}
		if pass := r.onReply.Load(); pass != nil && !(*pass)(binary.BigEndian.Uint32(head[12:])) {
			return
		}
		_, _ = client.Write(head[:])
		if _, err := io.CopyN(client, daemon, int64(binary.BigEndian.Uint32(head[:]))-int64(len(head))); err != nil {
			return
		}
	}
}

// after calls then in place of the nth reply to a procedure from now on. The reply is lost unless then returns true.
func (r *libvirtRelay) after(procedure uint32, nth int32, then func() bool) {
	var seen atomic.Int32
	r.onReply.Store(new(func(replied uint32) bool { return replied != procedure || seen.Add(1) != nth || then() }))
}

// failAfter takes the hypervisor down once it has done the work of the nth such procedure.
func (r *libvirtRelay) failAfter(procedure uint32, nth int32) {
	r.after(procedure, nth, func() bool {
		r.down.Store(true)
		return false
	})
}
