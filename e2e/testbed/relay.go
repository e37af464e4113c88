package testbed

import (
	"context"
	"net"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"k8s.io/client-go/tools/clientcmd"
)

// Relay passes TCP connections on to one address, as a network does that a test can cut or slow down.
type Relay struct {
	Address string

	target string
	delay  atomic.Int64
	mu     sync.Mutex
	// whole is closed unless the relay is cut.
	whole chan struct{}
}

// StartRelay runs a relay until the test ends.
func StartRelay(t testing.TB, target string) *Relay {
	t.Helper()
	r := &Relay{Address: FreeAddress(t), target: target, whole: make(chan struct{})}
	close(r.whole)
	listener, err := net.Listen("tcp", r.Address)
	require.NoError(t, err)
	ctx, cancel := context.WithCancel(context.Background())
	t.Cleanup(func() {
		cancel()
		_ = listener.Close()
	})
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			go r.serve(ctx, conn)
		}
	}()
	return r
}

// Cut lets nothing through, and tells neither end, until mend is called.
func (r *Relay) Cut() (mend func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	whole := make(chan struct{})
	r.whole = whole
	return func() { close(whole) }
}

// Delay sets how long the bytes take, each way.
func (r *Relay) Delay(d time.Duration) { r.delay.Store(int64(d)) }

func (r *Relay) awaitWhole(ctx context.Context) bool {
	r.mu.Lock()
	whole := r.whole
	r.mu.Unlock()
	select {
	case <-whole:
		return true
	case <-ctx.Done():
		return false
	}
}

func (r *Relay) serve(ctx context.Context, client net.Conn) {
	defer client.Close()
	if !r.awaitWhole(ctx) {
		return
	}
	server, err := net.Dial("tcp", r.target)
	if err != nil {
		return
	}
	defer server.Close()
	ctx, cancel := context.WithCancel(ctx)
	go func() { r.pass(ctx, client, server); cancel() }()
	go func() { r.pass(ctx, server, client); cancel() }()
	<-ctx.Done()
}

func (r *Relay) pass(ctx context.Context, from, to net.Conn) {
	type packet struct {
		data []byte
		due  time.Time
	}
	inFlight := make(chan packet, 1024)
	go func() {
		defer close(inFlight)
		for buffer := make([]byte, 32<<10); ; {
			n, err := from.Read(buffer)
			if err != nil {
				return
			}
			select {
			case inFlight <- packet{append([]byte(nil), buffer[:n]...), time.Now().Add(time.Duration(r.delay.Load()))}:
			case <-ctx.Done():
				return
			}
		}
	}()
	for p := range inFlight {
		if time.Sleep(time.Until(p.due)); !r.awaitWhole(ctx) {
			return
		}
		if _, err := to.Write(p.data); err != nil {
			return
		}
	}
	// The other end hears of a close only through a whole network.
	r.awaitWhole(ctx)
}

// ThroughRelay returns a relay to the API server, and an administrator's kubeconfig that leads through it.
func (c *ControlPlane) ThroughRelay(t testing.TB) (relay *Relay, kubeconfig string) {
	t.Helper()
	relay = StartRelay(t, c.address)
	config, err := clientcmd.LoadFromFile(c.Kubeconfig)
	require.NoError(t, err)
	for _, cluster := range config.Clusters {
		cluster.Server = "https://" + relay.Address
	}
	text, err := clientcmd.Write(*config)
	require.NoError(t, err)
	return relay, writeFile(t, t.TempDir(), "kubeconfig", text)
}
