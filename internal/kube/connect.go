package kube

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/gentype"
	admissionclient "k8s.io/client-go/kubernetes/typed/admissionregistration/v1"
	appsclient "k8s.io/client-go/kubernetes/typed/apps/v1"
	batchclient "k8s.io/client-go/kubernetes/typed/batch/v1"
	coordinationclient "k8s.io/client-go/kubernetes/typed/coordination/v1"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"
	policyclient "k8s.io/client-go/kubernetes/typed/policy/v1"
	resourceclient "k8s.io/client-go/kubernetes/typed/resource/v1"
	storageclient "k8s.io/client-go/kubernetes/typed/storage/v1"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/drover-project/drover/internal/platform/clock"
)

const (
	defaultUserAgent         = "drover"
	defaultRequestsPerSecond = 100
)

// Options say how to reach a real cluster.
type Options struct {
	// Kubeconfig is the path of a kubeconfig file. Empty means the cluster that this process runs in.
	Kubeconfig string
	// Context is a context of that file. Empty means its current one.
	Context string
	// UserAgent names the caller in the cluster's audit log. The default is "drover".
	UserAgent string
	// RequestsPerSecond limits all calls together, and allows bursts of twice as many. The default is 100.
	RequestsPerSecond int
	// ShareInformers makes all watches of one kind use one informer, for a process that runs several services.
	// Its pods then keep the fields of both their rules.
	ShareInformers bool
}

// client is a Cluster behind a real API server.
type client struct {
	contact

	clock        *clock.Remote
	coordination coordinationclient.CoordinationV1Interface
	core         coreclient.CoreV1Interface
	apps         appsclient.AppsV1Interface
	batch        batchclient.BatchV1Interface
	policy       policyclient.PolicyV1Interface
	storage      storageclient.StorageV1Interface
	admission    admissionclient.AdmissionregistrationV1Interface
	resource     resourceclient.ResourceV1Interface
	requests     requestClient
	nodeGroups   *gentype.ClientWithList[*NodeGroup, *nodeGroupList]
	metadata     metadata.Interface
	// shared is nil where each watch has an informer of its own.
	shared *informerPool
}

// Connect returns a real cluster. It makes no request, so it succeeds while the cluster is away.
// Every call but a Watch gives up after 30 seconds.
func Connect(opts Options) (Cluster, error) {
	if opts.RequestsPerSecond < 0 {
		return nil, fmt.Errorf("requests per second is %d; use a positive number, or 0 for the default", opts.RequestsPerSecond)
	}
	config, err := limitedConfig(opts)
	if err != nil {
		return nil, err
	}
	config.ContentType = runtime.ContentTypeProtobuf
	config.AcceptContentTypes = runtime.ContentTypeProtobuf + "," + runtime.ContentTypeJSON

	planeClock := clock.NewRemote()
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return clockReader{next, planeClock} })
	connection, err := rest.HTTPClientFor(config)
	if err != nil {
		return nil, fmt.Errorf("set up the connection to %s: %w", config.Host, err)
	}
	core, coreErr := coreclient.NewForConfigAndClient(config, connection)
	apps, appsErr := appsclient.NewForConfigAndClient(config, connection)
	batch, batchErr := batchclient.NewForConfigAndClient(config, connection)
	policy, policyErr := policyclient.NewForConfigAndClient(config, connection)
	storage, storageErr := storageclient.NewForConfigAndClient(config, connection)
	admission, admissionErr := admissionclient.NewForConfigAndClient(config, connection)
	coordination, coordinationErr := coordinationclient.NewForConfigAndClient(config, connection)
	resource, resourceErr := resourceclient.NewForConfigAndClient(config, connection)
	requests, requestsErr := newRequestClient(config, connection)
	nodeGroups, nodeGroupsErr := newNodeGroupClient(config, connection)
	metadataOnly, metadataErr := metadata.NewForConfigAndClient(config, connection)
	if err := cmp.Or(nodeGroupsErr, metadataErr, coreErr, appsErr, batchErr, admissionErr, policyErr, storageErr, coordinationErr, resourceErr, requestsErr); err != nil {
		return nil, fmt.Errorf("set up the client for %s: %w", config.Host, err)
	}
	c := &client{
		core: core, apps: apps, batch: batch, policy: policy, storage: storage, admission: admission, coordination: coordination,
		resource: resource, requests: requests, nodeGroups: nodeGroups, metadata: metadataOnly, clock: planeClock,
	}
	if opts.ShareInformers {
		c.shared = &informerPool{}
	}
	return c, nil
}

func loadConfig(opts Options) (*rest.Config, error) {
	if opts.Kubeconfig == "" {
		if opts.Context != "" {
			return nil, fmt.Errorf("context %q is set without a kubeconfig; name the file that holds it", opts.Context)
		}
		config, err := rest.InClusterConfig()
		if errors.Is(err, rest.ErrNotInCluster) {
			return nil, errors.New("no kubeconfig is set, and this process does not run in a cluster; name a kubeconfig file")
		}
		if err != nil {
			return nil, fmt.Errorf("read this pod's service account: %w", err)
		}
		return config, nil
	}

	// Not the deferred loader, which answers an empty file with the surrounding cluster.
	file, err := (&clientcmd.ClientConfigLoadingRules{ExplicitPath: opts.Kubeconfig}).Load()
	if err != nil {
		return nil, fmt.Errorf("read kubeconfig: %w", err)
	}
	config, err := clientcmd.NewNonInteractiveClientConfig(*file, opts.Context, &clientcmd.ConfigOverrides{}, nil).ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, fmt.Errorf("kubeconfig %s selects no cluster; name a context, or set its current-context", opts.Kubeconfig)
	}
	if err != nil {
		return nil, fmt.Errorf("kubeconfig %s: %w", opts.Kubeconfig, err)
	}
	return config, nil
}
