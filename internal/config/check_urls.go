package config

import (
	"strings"

	"github.com/redis/go-redis/v9"

	"github.com/drover-project/drover/internal/config/check"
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
		parsed, problem := check.ParseURL(text, "nats", "tls", "ws", "wss")
		if problem == "" && (parsed.RawQuery != "" || strings.Trim(parsed.Path, "/") != "" && !strings.HasPrefix(parsed.Scheme, "ws")) {
			problem = "has something after its host and port"
		}
		if problem != "" {
			c.Add(field, "URL %d %s; write it like %s, put commas between several, and %s", i+1, problem, example, escapeHint)
		}
	}
}

func (c *checker) redisURL(text string) {
	const field, example = "redis.url", "redis://localhost:6379/0"
	if text == "" {
		c.Add(field, "it is required; give one such as %s, or remove all of redis for `drover serve all` to keep the counts in memory", example)
		return
	}
	_, problem := check.ParseURL(text, "redis", "rediss", "unix")
	if _, err := redis.ParseURL(text); problem == "" && err != nil {
		problem = "has a database number, socket or option that is not valid"
	}
	if problem != "" {
		c.Add(field, "it %s; write it like %s, and %s", problem, example, escapeHint)
	}
}
