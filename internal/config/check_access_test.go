package config_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestABlankProtectionIsRefused(t *testing.T) {
	const base = "installation: test\nclusters: [{name: one, provider: {sim: {state_dir: m}}}]\n"
	const nats, redis = "nats:\n  url: nats://a\n", "redis:\n  url: redis://a\n"
	for field, text := range map[string]string{
		"api.tokens_file":   nats + redis + "api:\n  tokens_file: %s",
		"api.tls":           nats + redis + "api:\n  tls: %s",
		"nats.tls":          redis + nats + "  tls: %s",
		"redis.tls":         nats + redis + "  tls: %s",
		"nats.tls.ca_file":  redis + nats + "  tls:\n    ca_file: %s",
		"redis.tls.ca_file": nats + redis + "  tls:\n    caFile: %s",
	} {
		for _, blank := range []string{"", "null", "~", `""`, "# later"} {
			assert.ErrorContains(t, problemsOf(t, base+fmt.Sprintf(text, blank)), " "+field+": ", blank)
		}
	}
	for _, files := range []string{"{}", "{cert_file: , key_file: null}", "{cert_file: a}", "{key_file: a}"} {
		assert.ErrorContains(t, problemsOf(t, minimal+"api: {tls: "+files+"}"), " api.tls", files)
	}
	assert.NotNil(t, mustLoad(t, base+redis+nats+"  tls: {}").GetNats().GetTls())
}
