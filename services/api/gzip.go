package api

import (
	"compress/gzip"
	"io"

	"connectrpc.com/connect"
)

// boundedGzip stops at the limit. Connect would inflate the rest of a request only to say how large it is.
func boundedGzip() connect.HandlerOption {
	return connect.WithCompression("gzip", func() connect.Decompressor { return &gunzip{} }, func() connect.Compressor { return gzip.NewWriter(io.Discard) })
}

type gunzip struct {
	inflated gzip.Reader
	limited  io.LimitedReader
}

func (g *gunzip) Read(p []byte) (int, error) { return g.limited.Read(p) }
func (g *gunzip) Close() error               { return g.inflated.Close() }

func (g *gunzip) Reset(source io.Reader) error {
	g.limited = io.LimitedReader{R: &g.inflated, N: maxRequestBytes + 1}
	return g.inflated.Reset(source)
}
