package config

import (
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/redis/go-redis/v9"
)

// No message here holds any part of a URL, or a parser's error: in a malformed URL, any part may be the password.

const escapeHint = "percent-encode punctuation in a password"

func (c *checker) natsURLs(list string) {
	const field, example = "nats.url", "nats://localhost:4222"
	if strings.Trim(list, ", ") == "" {
		c.Add(field, "it is required; give one such as %s, or remove all of nats for the embedded server of `drover serve all`", example)
		return
	}
	for i, text := range strings.Split(list, ",") {
		// The client skips empty entries, and supplies a missing scheme.
		if text = strings.TrimSpace(text); text == "" {
			continue
		}
		if !strings.Contains(text, "://") {
			text = "nats://" + text
		}
		parsed, fault := parseURL(text, "nats", "tls", "ws", "wss")
		if fault == "" && (parsed.RawQuery != "" || strings.Trim(parsed.Path, "/") != "" && !strings.HasPrefix(parsed.Scheme, "ws")) {
			fault = "has something after its host and port"
		}
		if fault != "" {
			c.Add(field, "URL %d %s; write it like %s, put commas between several, and %s", i+1, fault, example, escapeHint)
		}
	}
}

func (c *checker) redisURL(text string) {
	const field, example = "redis.url", "redis://localhost:6379/0"
	if text == "" {
		c.Add(field, "it is required; give one such as %s, or remove all of redis for `drover serve all` to keep the counts in memory", example)
		return
	}
	_, fault := parseURL(text, "redis", "rediss", "unix")
	if _, err := redis.ParseURL(text); fault == "" && err != nil {
		fault = "has a database number, socket or option that is not valid"
	}
	if fault != "" {
		c.Add(field, "it %s; write it like %s, and %s", fault, example, escapeHint)
	}
}

// parseURL returns a URL, or the rest of a sentence that says what is wrong with it.
func parseURL(text string, schemes ...string) (_ *url.URL, fault string) {
	scheme, _, _ := strings.Cut(text, "://")
	if !slices.Contains(schemes, strings.ToLower(scheme)) {
		return nil, "starts with none of " + strings.Join(schemes, "://, ") + "://"
	}
	parsed, err := url.Parse(text)
	if err != nil || parsed.Fragment != "" {
		return nil, "is malformed"
	}
	if parsed.Hostname() == "" && parsed.Scheme != "unix" {
		return nil, "has no host"
	}
	if port, err := strconv.ParseUint(parsed.Port(), 10, 16); parsed.Port() != "" && (err != nil || port == 0) {
		return nil, "has a port outside 1 to 65535"
	}
	return parsed, ""
}
