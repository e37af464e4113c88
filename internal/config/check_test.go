package config_test

import (
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/drover-project/drover/internal/config/protofile"
	"github.com/drover-project/drover/internal/rules/catalog"
)

const (
	natsURL  = `"nats://localhost:4222"`
	redisURL = `"redis://localhost:6379/0"`
)

func TestEachBrokenRuleGetsOneProblem(t *testing.T) {
	const cluster, platform, image = "clusters[0].", "clusters[0].catalog.platforms", "clusters[0].catalog.images"
	for _, c := range []struct{ text, want string }{
		{edit(minimal, "installation: test", ""), "installation: it is required"},
		{edit(minimal, "test", "my drover"), `installation: "my drover" is not valid`},
		{edit(minimal, natsURL, `""`), "nats.url: it is required"},
		{edit(minimal, "{url: "+natsURL+"}", ""), "nats.url: it is required"},
		{edit(minimal, "url: "+natsURL, ""), "nats.url: it is required"},
		{edit(minimal, "url: "+natsURL, "replicas: 3"), "nats.url: it is required"},
		{edit(minimal, "{url: "+redisURL+"}", ""), "redis.url: it is required"},
		{edit(minimal, "url: "+redisURL, "password_file: p"), "redis.url: it is required"},
		{edit(minimal, natsURL, "a, replicas: 0"), "nats.replicas: the log can't have 0 copies"},
		{edit(minimal, natsURL, "a, replicas: 4294967297"), `nats.replicas: "4294967297" is out of range`},
		{edit(minimal, natsURL, "a, lease_ttl: 10ms"), "nats.lease_ttl: 10ms is too short; use 100ms or more"},
		{minimal + "history: {retention: 30m}", "history.retention: 30m0s is too short; use 1h or more"},
		{minimal + "history: {archive_dir: old}", "without history.retention no commit is trimmed"},
		{minimal + "secrets: {key_files: [a, a]}", "secrets.key_files[1]: it is the same as secrets.key_files[0]"},
		{minimal + "secrets: {key_files: ['']}", "secrets.key_files[0]: it is empty"},
		{minimal + "default_cluster: two", `default_cluster: no cluster is called "two"; use one of "one"`},
		{edit(minimal, "name:", "namw:") + "default_cluster: one", cluster + "namw: unknown field"},
		{strings.Split(minimal, "clusters")[0], "clusters: at least one is required"},
		{edit(minimal, "one", "a.b"), cluster + `name: "a.b" is not valid`},
		{edit(minimal, "{sim: {state_dir: machines}}", "{sim: }"), cluster + "provider: exactly one is required"},
		{minimal + "  context: admin", cluster + "context: a context is part of a kubeconfig"},
		{minimal + "  context: admin\n  kubeconfg: a", cluster + "kubeconfg: unknown field"},
		{minimal + "  requests_per_second: -1", cluster + "requests_per_second: -1 is not positive"},
		{minimal + "  machines: {concurrency: 0}", cluster + "machines.concurrency: 0 is not positive"},
		{minimal + "  machines: {longest_retry: 0}", cluster + "machines.longest_retry: 0s is not positive"},
		{minimal + "  machines: {first_retry: 3m}", cluster + "machines.first_retry: 3m0s is longer than longest_retry, which is 2m0s"},
		{minimal + "  machines: {first_retry: 3m, longest_retry: 9}", cluster + `machines.longest_retry: "9" needs a unit`},
		{minimal + "  rollout: {longest_retry: 1ms}", cluster + "rollout.longest_retry: 1ms is shorter than first_retry"},
		{minimal + "  rollout: {failures_to_halt: 0}", cluster + "rollout.failures_to_halt: 0 is not positive"},
		{minimal + "  drain: {stuck_pod_timeout: 400d}", cluster + "drain.stuck_pod_timeout: it is out of range"},
		{minimal + "  autoscaler: {scheduler_timeout: 0}", cluster + "autoscaler.scheduler_timeout: 0s is not positive"},
		{minimal + "  autoscaler: {booking_time: -1m}", cluster + "autoscaler.booking_time: -1m0s is not positive"},
		{minimal + "  defaults: {boot_disk: {size_gibibytes: 10}}", cluster + "defaults.boot_disk: the size is below 64 GiB"},
		{minimal + "  defaults: {subnet_id: a b}", cluster + `defaults.subnet_id: "a b" is not valid`},
		{withCatalog + "  defaults: {preset: 4vcpu-16gb}", cluster + `defaults.preset: no platform of the catalog has the preset "4vcpu-16gb"`},

		{strings.Split(withCatalog, "    images")[0], image + ": at least one is required"},
		{edit(withCatalog, "name: small, ", ""), platform + "[0].name: it is required"},
		{edit(withCatalog, "vcpus: 2, ", ""), platform + "[0].presets[0].vcpus: it is required"},
		{edit(withCatalog, "vcpus: 2", "vcpus: 2, gpus: -1"), platform + "[0].presets[0].gpus: -1 is out of range"},
		{edit(withCatalog, "8}", "8}, {name: s, vcpus: 1, memory_gibibytes: 1}"), platform + "[0].presets[1].name: it is the same as"},
		{edit(withCatalog, "    images", "    - {name: small, presets: [{name: s, vcpus: 1, memory_gibibytes: 1}]}\n    images"), platform + "[1].name: it is the same as"},
		{edit(withCatalog, "    images", "    - {name: big, presets: [{name: s, vcpus: 1, memory_gibibytes: 1}]}\n    images"), platform + `[1]: no image lists "big"`},
		{edit(withCatalog, "1.31.9", "1.31"), image + `[0].kubernetes_version: "1.31" is not valid; use MAJOR.MINOR.PATCH`},
		{edit(withCatalog, "infra_version: 1, ", ""), image + "[0].infra_version: it is required"},
		{edit(withCatalog, "os: linux, ", ""), image + "[0].os: it is required"},
		{edit(withCatalog, "[small]", "[]"), image + "[0].platforms: at least one is required"},
		{edit(withCatalog, "[small]", "[smal]"), image + `[0].platforms[0]: the catalog has no platform "smal"`},
		{withCatalog + "    - {kubernetes_version: 1.31.10, infra_version: 1, os: linux, platforms: [small]}", image + "[1].platforms[0]: " + image + "[0] already"},
	} {
		t.Run(c.want, func(t *testing.T) {
			problems := problemsOf(t, c.text)
			require.Len(t, problems, 1)
			assert.Contains(t, problems.Error(), " "+c.want)
		})
	}
}

func TestBuiltinCatalogPassesTheRules(t *testing.T) {
	text, err := protofile.Marshal(catalog.Builtin())
	require.NoError(t, err)
	mustLoad(t, minimal+"  catalog:"+strings.ReplaceAll("\n"+string(text), "\n", "\n    "))
}

func TestURLsThatTheClientsTakeAreAccepted(t *testing.T) {
	for _, url := range []string{"localhost:4222", "nats://a, tls://u:p%2Fw@b:4222,", "wss://a/nats", "nats://[::1]:4222/"} {
		assert.Equal(t, url, mustLoad(t, edit(minimal, natsURL, strconv.Quote(url))).GetNats().GetUrl())
	}
	for _, url := range []string{"redis://a", "rediss://:p%23w@a:6380/2?dial_timeout=3s", "unix:///run/redis.sock"} {
		assert.Equal(t, url, mustLoad(t, edit(minimal, redisURL, strconv.Quote(url))).GetRedis().GetUrl())
	}
}

func TestBadURLIsRefusedWithoutItsPassword(t *testing.T) {
	for good, written := range map[string][]string{
		natsURL: {
			`"http://u:hunter2@a"`, `"nats://u:hunter2@"`, `"nats://u:hunter2@a:99999"`, `"nats://u:hunter2%@a"`, `"nats://u:12/hunter2@a"`,
			`"nats://u:hunter2#@a"`, `"nats://a nats://u:hunter2@b"`, `nats://a,nats://u:hunter2@b`, `a, replicas: "u:hunter2@a"`,
			`nats://u:a,hunter2,b@c`,
		},
		redisURL: {`"u:hunter2@a:6379"`, `"redis://:hunter2@a/x"`, `"redis://:12/hunter2@a"`, `"redis://a:12#hunter2@b"`, `"redis://a?hunter2=1"`, `[redis://:hunter2@a]`},
	} {
		for _, bad := range written {
			t.Run(bad, func(t *testing.T) {
				assert.NotContains(t, problemsOf(t, edit(minimal, good, bad)).Error(), "hunter")
			})
		}
	}
}
