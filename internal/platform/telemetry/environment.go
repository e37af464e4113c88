package telemetry

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/url"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/drover-project/drover/internal/group"
)

const (
	protocolGRPC = "grpc"
	protocolHTTP = "http/protobuf"
)

// variable is an environment variable. An empty one counts as unset.
type variable struct{ name, value string }

func lookUp(name string) variable { return variable{name, strings.TrimSpace(os.Getenv(name))} }

// exporterVariable prefers the variable for traces to the one for all signals.
func exporterVariable(setting string) variable {
	if v := lookUp("OTEL_EXPORTER_OTLP_TRACES_" + setting); v.value != "" {
		return v
	}
	return lookUp("OTEL_EXPORTER_OTLP_" + setting)
}

func (v variable) is(value string) bool { return strings.EqualFold(v.value, value) }

// tracingEnabled reports whether the environment asks for traces, and validates it. The SDK would replace a bad value with
// its default, which for the endpoint is localhost.
func tracingEnabled() (bool, error) {
	disabled, exporter, endpoint := lookUp("OTEL_SDK_DISABLED"), lookUp("OTEL_TRACES_EXPORTER"), exporterVariable("ENDPOINT")
	if disabled.is("true") || exporter.is("none") {
		return false, nil
	}
	problems := []error{
		disabled.oneOf("true", "false"),
		exporter.oneOf("otlp", "none"),
		checkEndpoint(endpoint),
		exporterVariable("PROTOCOL").oneOf(protocolGRPC, protocolHTTP),
		exporterVariable("COMPRESSION").oneOf("gzip", "none"),
		checkHeaders(exporterVariable("HEADERS")),
		checkAuthority(exporterVariable("CERTIFICATE")),
		checkKeyPair(exporterVariable("CLIENT_CERTIFICATE"), exporterVariable("CLIENT_KEY")),
		checkSampler(lookUp("OTEL_TRACES_SAMPLER"), lookUp("OTEL_TRACES_SAMPLER_ARG")),
		checkPropagators(lookUp("OTEL_PROPAGATORS")),
		exporterVariable("TIMEOUT").atLeast(0),
		lookUp("OTEL_BSP_SCHEDULE_DELAY").atLeast(1),
		lookUp("OTEL_BSP_EXPORT_TIMEOUT").atLeast(0),
		lookUp("OTEL_BSP_MAX_QUEUE_SIZE").atLeast(1),
		lookUp("OTEL_BSP_MAX_EXPORT_BATCH_SIZE").atLeast(1),
	}
	if exporter.is("otlp") && endpoint.value == "" {
		problems = append(problems, fmt.Errorf("%s is otlp, and Drover assumes no collector; set %s", exporter.name, endpoint.name))
	}
	return endpoint.value != "", errors.Join(problems...)
}

func (v variable) oneOf(supported ...string) error {
	if v.value == "" || slices.ContainsFunc(supported, v.is) {
		return nil
	}
	return fmt.Errorf("%s: %.80q is not supported; use %s", v.name, v.value, group.List(supported, "or"))
}

func (v variable) atLeast(least int64) error {
	if n, err := strconv.ParseInt(v.value, 10, 32); v.value != "" && (err != nil || n < least) {
		return fmt.Errorf("%s: %.80q is not supported; use a whole number from %d, with no unit", v.name, v.value, least)
	}
	return nil
}

// checkEndpoint doesn't repeat the value, which may hold a password.
func checkEndpoint(v variable) error {
	switch u, err := url.Parse(v.value); {
	case v.value == "":
		return nil
	case err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "":
		return fmt.Errorf("%s is no http or https URL; use one such as http://collector:4318, or http://collector:4317 for grpc", v.name)
	case u.User != nil || u.RawQuery != "":
		return fmt.Errorf("%s has a user or a query, which would not be sent; put credentials in OTEL_EXPORTER_OTLP_HEADERS", v.name)
	default:
		return nil
	}
}

var headerName = regexp.MustCompile(`^[\w.-]+$`)

// checkHeaders leaves the value out of its error, because it usually holds an API key.
func checkHeaders(v variable) error {
	if v.value == "" {
		return nil
	}
	for i, header := range strings.Split(v.value, ",") {
		name, encoded, found := strings.Cut(header, "=")
		value, err := url.PathUnescape(strings.TrimSpace(encoded))
		if !found || err != nil || !headerName.MatchString(strings.TrimSpace(name)) || strings.ContainsAny(value, "\r\n\x00") {
			return fmt.Errorf("%s: entry %d is no header; use NAME=VALUE,NAME=VALUE with percent-encoded values", v.name, i+1)
		}
	}
	return nil
}

func checkAuthority(v variable) error {
	if v.value == "" {
		return nil
	}
	text, err := os.ReadFile(v.value)
	if err == nil && !x509.NewCertPool().AppendCertsFromPEM(text) {
		err = fmt.Errorf("%s holds no certificate", v.value)
	}
	if err != nil {
		return fmt.Errorf("%s: %w; name the PEM file of the collector's authority", v.name, err)
	}
	return nil
}

func checkKeyPair(certificate, key variable) error {
	if certificate.value == "" && key.value == "" {
		return nil
	}
	if _, err := tls.LoadX509KeyPair(certificate.value, key.value); err != nil {
		return fmt.Errorf("%s and %s: %w; name the PEM files of a certificate and its key", certificate.name, key.name, err)
	}
	return nil
}

func checkSampler(sampler, argument variable) error {
	if argument.value != "" && (sampler.is("traceidratio") || sampler.is("parentbased_traceidratio")) {
		if ratio, err := strconv.ParseFloat(argument.value, 64); err == nil && ratio >= 0 && ratio <= 1 {
			return nil
		}
		return fmt.Errorf("%s: %.80q is no ratio; use a number from 0 to 1", argument.name, argument.value)
	}
	return sampler.oneOf("always_on", "always_off", "traceidratio", "parentbased_always_on", "parentbased_always_off", "parentbased_traceidratio")
}

func checkPropagators(v variable) error {
	if v.value == "" || strings.Contains(strings.ToLower(v.value), "tracecontext") {
		return nil
	}
	return fmt.Errorf("%s: %.80q lacks tracecontext, the only format that Drover carries; add it", v.name, v.value)
}
