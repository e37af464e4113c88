package doctor

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/http"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	configv1 "github.com/drover-project/drover/internal/gen/config/v1"
	"github.com/drover-project/drover/internal/kube"
	"github.com/drover-project/drover/internal/providers"
	"github.com/drover-project/drover/pkg/provider"
)

// checkJoin works out the join as the provisioner would.
func (d *doctor) checkJoin(ctx context.Context, subject string, cluster kube.JoinReader, config *configv1.Cluster) {
	var (
		join       provider.Join
		dnsWarning string
	)
	found := d.check(ctx, subject+", join", func(ctx context.Context) (_ string, err error) {
		if join, err = providers.ReadJoin(config); err != nil {
			return "", err
		}
		if join, dnsWarning, err = providers.DiscoverJoin(ctx, cluster, join); err != nil {
			return "", err
		}
		return tryJoinAddress(ctx, join)
	})
	if !found {
		return
	}
	d.check(ctx, subject+", DNS", func(context.Context) (string, error) {
		if dnsWarning != "" {
			return "", warn("%s", dnsWarning)
		}
		fields := provider.Request{Join: join}.KubeletConfig(nil)
		return fmt.Sprintf("pods get the name servers %v and the domain %v", fields["clusterDNS"], fields["clusterDomain"]), nil
	})
}

// tryJoinAddress connects to the API server as a kubelet would. No answer is only a warning, since machines may be on another network.
func tryJoinAddress(ctx context.Context, join provider.Join) (string, error) {
	authorities := x509.NewCertPool()
	authorities.AppendCertsFromPEM([]byte(join.CA))
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, join.APIServer+"/version", nil)
	if err != nil {
		return "", err
	}
	response, err := (&http.Transport{TLSClientConfig: &tls.Config{RootCAs: authorities}, DisableKeepAlives: true}).RoundTrip(request)
	if _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); untrusted {
		return "", fmt.Errorf("no kubelet would trust %s (%w); correct join.api_server or join.ca_file", join.APIServer, err)
	}
	if err != nil {
		return "", warn("%s does not answer from here (%v); see that machines can reach it", join.APIServer, err)
	}
	return join.APIServer + " has a certificate of the cluster's authority", response.Body.Close()
}

func reviewJoinRoles(ctx context.Context, reviewer kube.Reviewer) (string, error) {
	const requests, apiGroup = "certificatesigningrequests", ".certificates.k8s.io"
	joining := []string{kube.JoinGroup, kube.KubeadmJoinGroup}
	var problems error
	for _, binding := range []struct {
		role   string
		groups []string
		needed []kube.Permission
	}{
		{"system:node-bootstrapper", joining, verbsOn(kube.Permission{Resource: requests + apiGroup}, "create", "get", "list", "watch")},
		{"system:certificates.k8s.io:certificatesigningrequests:nodeclient", joining, []kube.Permission{{Verb: "create", Resource: requests + "/nodeclient" + apiGroup}}},
		{"system:certificates.k8s.io:certificatesigningrequests:selfnodeclient", []string{"system:nodes"}, []kube.Permission{{Verb: "create", Resource: requests + "/selfnodeclient" + apiGroup}}},
	} {
		switch missing, err := missingPermissions(ctx, reviewer, binding.groups, binding.needed); {
		case apierrors.IsForbidden(err):
			return "", warn("they can't be checked with these credentials, which may not create subjectaccessreviews")
		case err != nil:
			return "", err
		case missing != "":
			problems = errors.Join(problems, fmt.Errorf("the group %s lacks the role %s; apply deploy/join.yaml", binding.groups[0], binding.role))
		}
	}
	return "a kubelet with a token gets its certificate, and can renew it", problems
}
