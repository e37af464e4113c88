// Package nebius makes machines as Compute instances of Nebius AI Cloud. docs/provider-nebius.md describes it.
//
// It puts the parts of Nebius's SDK together itself. The SDK's root package would link all of Nebius's services into each
// of Drover's processes.
package nebius

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/nebius/gosdk/operations"
	billing "github.com/nebius/gosdk/proto/nebius/billing/v1alpha1"
	commonv1 "github.com/nebius/gosdk/proto/nebius/common/v1"
	computev1 "github.com/nebius/gosdk/proto/nebius/compute/v1"
	iamv1 "github.com/nebius/gosdk/proto/nebius/iam/v1"
	"github.com/nebius/gosdk/serviceerror"
	"google.golang.org/grpc"

	configv1 "github.com/drover-project/drover/internal/gen/config/v1"
	v1 "github.com/drover-project/drover/pkg/api/v1"
	"github.com/drover-project/drover/pkg/provider"
)

// Traits lack zone, because Compute has none: a project lies in one region, and a request can't say where in it.
var Traits = provider.Traits{Name: "nebius", MaxCloudInitBytes: 32768, Honours: []string{
	"gpu_cluster", "network_interfaces", "cloud_init_user_data", "filesystems", "boot_disk", "service_account_id",
	"gpu_settings", "preemptible", "nvlink", "reservation_policy", "local_disks",
}}

const pageSize = 200

// Provider implements provider.Provider, Adopter and Cataloger. All of its lasting state is in the instances' labels.
type Provider struct {
	project string
	catalog *v1.Catalog
	login   *login
	// pollInterval is how often an operation is polled. Every other wait derives from it.
	pollInterval time.Duration
	connections  []*grpc.ClientConn
	// adopted has the id of each adopted instance by its Node's name, as of the last list. It is nil before the first.
	adopted atomic.Pointer[map[string]string]

	instances   computev1.InstanceServiceClient
	disks       computev1.DiskServiceClient
	maintenance computev1.MaintenanceServiceClient
	images      computev1.ImageServiceClient
	platforms   computev1.PlatformServiceClient
	operations  commonv1.OperationServiceClient
	calculator  billing.CalculatorServiceClient
}

// Open takes settings with their defaults filled in. It reads the credentials, and makes no call. Only Check uses the catalog.
func Open(settings *configv1.NebiusProvider, catalog *v1.Catalog) (*Provider, error) {
	return open(settings, catalog, operations.DefaultPollInterval, nil)
}

func open(settings *configv1.NebiusProvider, catalog *v1.Catalog, pollInterval time.Duration, trust *tls.Config) (_ *Provider, err error) {
	p := &Provider{project: settings.GetProjectId(), catalog: catalog, pollInterval: pollInterval}
	connect := func(service string, interceptors ...grpc.UnaryClientInterceptor) *grpc.ClientConn {
		connection, dialErr := dial(service, settings.GetEndpoint(), trust, interceptors...)
		if err = errors.Join(err, dialErr); dialErr == nil {
			p.connections = append(p.connections, connection)
		}
		return connection
	}
	tokens := iamv1.NewTokenExchangeServiceClient(connect(tokenService, p.retries(), serviceerror.UnaryClientInterceptor))
	source, badFile := tokenSource(settings, tokenExchange{service: tokens, url: settings.GetTokenUrl(), tls: trust})
	p.login = startLogin(source)

	compute := connect(computeService, p.interceptors()...)
	p.instances = computev1.NewInstanceServiceClient(compute)
	p.disks = computev1.NewDiskServiceClient(compute)
	p.maintenance = computev1.NewMaintenanceServiceClient(compute)
	p.images = computev1.NewImageServiceClient(compute)
	p.platforms = computev1.NewPlatformServiceClient(compute)
	p.operations = commonv1.NewOperationServiceClient(compute)
	p.calculator = billing.NewCalculatorServiceClient(connect(billingService, p.interceptors()...))
	if err = errors.Join(badFile, err); err != nil {
		p.Close()
		return nil, err
	}
	return p, nil
}

// Close ends the renewal of the token, and the connections.
func (p *Provider) Close() {
	p.login.close()
	for _, connection := range p.connections {
		_ = connection.Close()
	}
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
