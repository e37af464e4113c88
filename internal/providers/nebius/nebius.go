// Package nebius makes machines as Compute instances of Nebius AI Cloud. docs/provider-nebius.md describes it.
package nebius

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync/atomic"
	"time"

	"connectrpc.com/connect"

	configv1 "github.com/drover-project/drover/internal/gen/config/v1"
	"github.com/drover-project/drover/internal/gen/nebius/common/v1/commonv1connect"
	computev1 "github.com/drover-project/drover/internal/gen/nebius/compute/v1"
	"github.com/drover-project/drover/internal/gen/nebius/compute/v1/computev1connect"
	v1 "github.com/drover-project/drover/pkg/api/v1"
	"github.com/drover-project/drover/pkg/provider"
)

// Traits lack zone, because Compute has none: a project lies in one region, and a request can't say where in it.
var Traits = provider.Traits{Name: "nebius", MaxCloudInitBytes: 32768, Honours: []string{
	"gpu_cluster", "network_interfaces", "cloud_init_user_data", "filesystems", "boot_disk", "service_account_id",
	"gpu_settings", "preemptible", "nvlink", "reservation_policy", "local_disks",
}}

const (
	pageSize = 200
	// Each instance of a page may bring its user data.
	maxReplyBytes = 64 << 20
)

// Provider implements provider.Provider and Adopter. All of its lasting state is in the instances' labels.
type Provider struct {
	project string
	catalog *v1.Catalog
	login   *login
	// pollInterval is how often an operation is polled. Every other wait derives from it.
	pollInterval time.Duration
	transport    *http.Transport
	// adopted has the id of each adopted instance by its Node's name, as of the last list. It is nil before the first.
	adopted atomic.Pointer[map[string]string]

	instances   computev1connect.InstanceServiceClient
	disks       computev1connect.DiskServiceClient
	maintenance computev1connect.MaintenanceServiceClient
	images      computev1connect.ImageServiceClient
	platforms   computev1connect.PlatformServiceClient
	operations  commonv1connect.OperationServiceClient
}

// Open reads the credentials, and makes no call. Only Check uses the catalog.
func Open(settings *configv1.NebiusProvider, catalog *v1.Catalog) (*Provider, error) {
	if _, err := readAccount(settings); err != nil {
		return nil, err
	}
	p := &Provider{project: settings.GetProjectId(), catalog: catalog, login: newLogin(settings), pollInterval: time.Second}
	p.transport = &http.Transport{
		Proxy: http.ProxyFromEnvironment, Protocols: &http.Protocols{},
		// All calls share one connection, so a dead one has to be noticed.
		HTTP2: &http.HTTP2Config{SendPingTimeout: time.Minute},
	}
	p.transport.Protocols.SetHTTP2(true)
	p.transport.Protocols.SetUnencryptedHTTP2(true)

	client, url := &http.Client{Transport: p.transport, CheckRedirect: noRedirects}, settings.GetEndpoint()
	options := connect.WithClientOptions(
		connect.WithGRPC(), connect.WithReadMaxBytes(maxReplyBytes), connect.WithInterceptors(connect.UnaryInterceptorFunc(p.authenticateAndRetry)))
	p.instances = computev1connect.NewInstanceServiceClient(client, url, options)
	p.disks = computev1connect.NewDiskServiceClient(client, url, options)
	p.maintenance = computev1connect.NewMaintenanceServiceClient(client, url, options)
	p.images = computev1connect.NewImageServiceClient(client, url, options)
	p.platforms = computev1connect.NewPlatformServiceClient(client, url, options)
	p.operations = commonv1connect.NewOperationServiceClient(client, url, options)
	return p, nil
}

// noRedirects keeps secrets from following a redirect.
func noRedirects(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }

// Close ends the connections.
func (p *Provider) Close() {
	p.transport.CloseIdleConnections()
	p.login.client.CloseIdleConnections()
}

// Get implements provider.Provider.
func (p *Provider) Get(ctx context.Context, name string) (provider.Machine, error) {
	instance, err := p.find(ctx, name)
	if err != nil {
		return provider.Machine{}, err
	}
	if instance == nil {
		return provider.Machine{}, fmt.Errorf("%w: %s", provider.ErrNotFound, name)
	}
	return p.describe(ctx, instance)
}

// List implements provider.Provider. Compute can't filter by label, so it reads the whole project.
func (p *Provider) List(ctx context.Context, installation, cluster string) ([]provider.Machine, error) {
	ours, err := p.listWhere(ctx, func(instance *computev1.Instance) bool {
		tags := tagsOf(instance)
		return tags.Installation == installation && tags.Cluster == cluster
	})
	if err != nil {
		return nil, err
	}
	return p.describeAll(ctx, ours)
}

// eachPage calls read with each page's token, until it returns none. An empty page need not be the last.
func eachPage(read func(token string) (next string, err error)) error {
	for token, seen := "", map[string]bool{}; !seen[token]; {
		seen[token] = true
		var err error
		if token, err = read(token); token == "" || err != nil {
			return err
		}
	}
	return errors.New("its pages go round in a circle")
}
