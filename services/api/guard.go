package api

import (
	"fmt"
	"net/http"
	"net/netip"
	"net/url"
	"strings"

	"connectrpc.com/connect"
)

// IsLoopback reports whether a host, with or without a port, can only mean this machine.
func IsLoopback(hostPort string) bool {
	host := (&url.URL{Host: hostPort}).Hostname()
	address, err := netip.ParseAddr(host)
	return err == nil && address.IsLoopback() || strings.EqualFold(host, "localhost")
}

// guard keeps a web page that the user happens to visit from reaching the api, by its own name or by a rebound one.
func (s *server) guard(next http.Handler) http.Handler {
	origins := http.NewCrossOriginProtection()
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		err := origins.Check(r)
		if !s.AnyHost && !IsLoopback(r.Host) {
			err = fmt.Errorf("this server has no tokens, so it answers only to localhost and not to %.80q", r.Host)
		}
		if err != nil {
			_ = connect.NewErrorWriter().Write(w, r, connect.NewError(connect.CodePermissionDenied, err))
			return
		}
		next.ServeHTTP(w, r)
	})
}
