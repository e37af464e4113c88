package doctor

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/drover-project/drover/internal/config/check"
)

const maxVarzBytes = 1 << 20

// varz is what a NATS server's monitoring port says of it.
type varz struct {
	Name      string `json:"server_name"`
	JetStream struct {
		Config *struct {
			SyncAlways bool `json:"sync_always"`
		} `json:"config"`
	} `json:"jetstream"`
}

// checkSync asks the servers that hold the log whether they write each commit to disk before they acknowledge it.
func (d *doctor) checkSync(ctx context.Context, servers []string) {
	d.check(ctx, "sync", func(ctx context.Context) (string, error) {
		if len(d.monitoring) == 0 {
			return "", warn("only its monitoring port tells whether NATS has `sync_interval: always`; give --nats-monitoring for each server")
		}
		var problems error
		unasked := slices.Clone(servers)
		for _, address := range d.monitoring {
			server, err := readVarz(ctx, address)
			switch {
			case err != nil:
				problems = errors.Join(problems, fmt.Errorf("%w; check --nats-monitoring, and the server's http_port", err))
			case !server.JetStream.Config.SyncAlways:
				problems = errors.Join(problems, fmt.Errorf("a power cut would lose commits on %s; set `sync_interval: always` in its jetstream block", server.Name))
			}
			unasked = slices.DeleteFunc(unasked, func(name string) bool { return name == server.Name || name == "" })
		}
		if problems == nil && len(unasked) > 0 {
			return "", warn("no --nats-monitoring leads to %s, which has a copy of the log", strings.Join(unasked, " or "))
		}
		return "every server writes each commit to disk before it answers", problems
	})
}

func readVarz(ctx context.Context, address *url.URL) (server varz, err error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address.JoinPath("varz").String(), nil)
	if err != nil {
		return server, err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return server, err
	}
	defer response.Body.Close()
	if json.NewDecoder(io.LimitReader(response.Body, maxVarzBytes)).Decode(&server) != nil || server.JetStream.Config == nil {
		return server, fmt.Errorf("%s answers %s, and not as a NATS server with JetStream does", address.Redacted(), response.Status)
	}
	return server, nil
}

// parseMonitoring takes addresses as people write them, with or without the scheme and /varz.
func parseMonitoring(addresses []string) (parsed []*url.URL, _ error) {
	for i, text := range addresses {
		if !strings.Contains(text, "://") {
			text = "http://" + text
		}
		address, problem := check.ParseURL(strings.TrimSuffix(strings.TrimRight(text, "/"), "/varz"), "http", "https")
		if problem != "" {
			return nil, fmt.Errorf("address %d of --nats-monitoring %s; write it like http://nats-0:8222", i+1, problem)
		}
		parsed = append(parsed, address)
	}
	return parsed, nil
}
