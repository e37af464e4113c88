package e2e_test

import (
	"errors"
	"net/http"
	"strings"
	"sync/atomic"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	configv1 "github.com/drover-project/drover/internal/gen/config/v1"
	"github.com/drover-project/drover/internal/kube"
	"github.com/drover-project/drover/internal/providers/clusterapi"
	v1 "github.com/drover-project/drover/pkg/api/v1"
	"github.com/drover-project/drover/pkg/provider"
)

func (s *capiSite) config() *configv1.Cluster {
	return &configv1.Cluster{Kubeconfig: s.kubeconfig, Provider: &configv1.Provider{Kind: &configv1.Provider_ClusterApi{
		ClusterApi: &configv1.ClusterApiProvider{Namespace: s.name, ClusterName: s.name},
	}}}
}

// open returns a provider of a self-managed site.
func (s *capiSite) open(config *configv1.Cluster) *clusterapi.Provider {
	p, err := clusterapi.Open(config)
	require.NoError(s.t, err)
	return p
}

var errCrashed = errors.New("the process has crashed")

// openToCrash returns a provider that gets no answer to the last of this many writes, and sends nothing afterwards.
func (s *capiSite) openToCrash(writes int32) *clusterapi.Provider {
	var written atomic.Int32
	return s.openThrough(func(next http.RoundTripper, request *http.Request) (*http.Response, error) {
		if written.Load() == writes {
			return nil, errCrashed
		}
		response, err := next.RoundTrip(request)
		wrote := err == nil && request.Method != http.MethodGet && !request.URL.Query().Has("dryRun") && response.StatusCode < http.StatusMultipleChoices
		if wrote && written.Add(1) == writes {
			return nil, errors.Join(errCrashed, response.Body.Close())
		}
		return response, err
	})
}

// openThrough returns a provider whose requests to the management cluster go through send.
func (s *capiSite) openThrough(send func(next http.RoundTripper, request *http.Request) (*http.Response, error)) *clusterapi.Provider {
	access, err := kube.RESTConfig(kube.Options{Kubeconfig: s.kubeconfig})
	require.NoError(s.t, err)
	management := rest.CopyConfig(access)
	management.WarningHandler = rest.NoWarnings{}
	management.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return capiTransport(func(request *http.Request) (*http.Response, error) { return send(next, request) })
	})
	p, err := clusterapi.New(s.config(), management, access)
	require.NoError(s.t, err)
	return p
}

type capiTransport func(*http.Request) (*http.Response, error)

func (f capiTransport) RoundTrip(request *http.Request) (*http.Response, error) { return f(request) }

var capiTags = provider.Tags{Installation: "acme", Cluster: "prod", GroupID: "mk8snodegroup-web", Revision: 1}

// request asks for a machine of the template ToyMachineTemplate/PRESET.
func (s *capiSite) request(suffix, preset string) provider.Request {
	return provider.Request{
		Name: s.name + "-" + suffix, Tags: capiTags, Preset: &v1.Preset{Name: preset},
		Template: &v1.NodeTemplate{Resources: &v1.ResourcesSpec{Platform: "cpu"}},
		Image:    &v1.Image{KubernetesVersion: "1.34.1", Id: "ToyMachineTemplate/{preset}"},
	}
}

// leftOf names the objects that exist of a machine that Drover made.
func (s *capiSite) leftOf(name string) (kinds []string) {
	for _, kind := range []string{"Machine", "ToyMachine", "OldMachine"} {
		if s.get(kind, name) != nil {
			kinds = append(kinds, kind)
		}
	}
	secrets, err := s.management.Client.CoreV1().Secrets(s.name).List(s.t.Context(), metav1.ListOptions{})
	require.NoError(s.t, err)
	for _, secret := range secrets.Items {
		if strings.HasPrefix(secret.Name, name+"-") {
			kinds = append(kinds, "Secret")
		}
	}
	return kinds
}

func (s *capiSite) awaitNothingLeftOf(name string) {
	s.t.Helper()
	s.await("all objects of "+name+" to go", func() bool { return len(s.leftOf(name)) == 0 })
	assert.NotContains(s.t, s.hosts.Hosts(), name)
}
