package config

import configv1 "github.com/drover-project/drover/internal/config/v1"

// access checks the tokens, certificates, credentials and limits.
func (c *checker) access(config *configv1.Config) {
	api, nats := config.GetApi(), config.GetNats()
	// A template that left it empty must not turn into a server without tokens.
	if api.GetTokensFile() == "" && c.document.Written("api.tokens_file") {
		c.Add("api.tokens_file", "it is empty; give the path of the file that `drover token create` made, or remove it")
	}
	if files := api.GetTls(); files != nil && files.GetCertFile() == "" && files.GetKeyFile() == "" {
		c.Add("api.tls", "it is empty; give cert_file and key_file, or remove it")
	}
	c.together("api.tls", "cert_file", api.GetTls().GetCertFile(), "key_file", api.GetTls().GetKeyFile())
	c.together("nats.tls", "cert_file", nats.GetTls().GetCertFile(), "key_file", nats.GetTls().GetKeyFile())
	c.together("redis.tls", "cert_file", config.GetRedis().GetTls().GetCertFile(), "key_file", config.GetRedis().GetTls().GetKeyFile())
	c.together("nats", "user", nats.GetUser(), "password_file", nats.GetPasswordFile())
	c.count("api.groups_per_cluster", int64(api.GetGroupsPerCluster()))
	c.count("api.streams_per_token", int64(api.GetStreamsPerToken()))
	c.count("api.requests_per_second", int64(api.GetRequestsPerSecond()))
}

// together refuses one of two fields without the other.
func (c *checker) together(section, one, oneValue, other, otherValue string) {
	if oneValue == "" {
		one, oneValue, other, otherValue = other, otherValue, one, oneValue
	}
	if oneValue != "" && otherValue == "" {
		c.Add(section+"."+other, "%s needs it; give both or neither", one)
	}
}
