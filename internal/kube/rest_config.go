package kube

import (
	"cmp"
	"time"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/flowcontrol"
)

// RESTConfig is for a client of resources that Cluster doesn't cover. Its calls give up after 30 seconds, so it can't watch.
func RESTConfig(opts Options) (*rest.Config, error) {
	config, err := limitedConfig(opts)
	if err != nil {
		return nil, err
	}
	config.Timeout = 30 * time.Second
	return config, nil
}

// limitedConfig has one rate limit for all clients that are made from it.
func limitedConfig(opts Options) (*rest.Config, error) {
	config, err := loadConfig(opts)
	if err != nil {
		return nil, err
	}
	rate := cmp.Or(opts.RequestsPerSecond, defaultRequestsPerSecond)
	config.RateLimiter = flowcontrol.NewTokenBucketRateLimiter(float32(rate), 2*rate)
	config.UserAgent = cmp.Or(opts.UserAgent, defaultUserAgent)
	return config, nil
}
