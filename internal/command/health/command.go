package health

import (
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/drover-project/drover/internal/platform/files"
)

const (
	defaultURL     = "http://127.0.0.1:7420/readyz"
	probeTimeout   = 10 * time.Second
	maxReasonBytes = 4 << 10
)

// Command returns `drover health`.
func Command() *cobra.Command {
	var caFile string
	command := &cobra.Command{
		Use:   "health [URL]",
		Short: "Ask whether a service is ready",
		Long: "Exit 0 if the URL answers 200 within " + probeTimeout.String() + ", and otherwise say why not. It is the health check for an\n" +
			"image that has no shell. The default URL is " + defaultURL + ".",
		Example: "  drover health http://127.0.0.1:7421/readyz",
		Args:    cobra.MaximumNArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			return probe(command.Context(), append(args, defaultURL)[0], caFile)
		},
	}
	command.Flags().StringVar(&caFile, "ca-file", "", "the authorities to trust for an https:// URL (default: the system's)")
	return command
}

func probe(ctx context.Context, address, caFile string) error {
	target, err := url.Parse(address)
	if err != nil || target.Host == "" || target.Scheme != "http" && target.Scheme != "https" {
		return fmt.Errorf("%q is no http:// or https:// URL; use one such as %s", address, defaultURL)
	}
	// Use no proxy and follow no redirect, since the answer would then come from another server.
	transport := &http.Transport{DisableKeepAlives: true}
	if caFile != "" {
		if target.Scheme != "https" {
			return fmt.Errorf("--ca-file is for TLS, and %s has none; use https://, or leave out the flag", target.Redacted())
		}
		authorities, err := files.ReadCertPool(caFile)
		if err != nil {
			return err
		}
		transport.TLSClientConfig = &tls.Config{RootCAs: authorities}
	}
	client := &http.Client{
		Transport: transport, Timeout: probeTimeout,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return err
	}
	response, err := client.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode == http.StatusOK {
		return nil
	}
	reason, _ := io.ReadAll(io.LimitReader(response.Body, maxReasonBytes))
	return fmt.Errorf("%s answers %s\n%s", target.Redacted(), response.Status, strings.TrimSpace(string(reason)))
}
