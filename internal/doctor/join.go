package doctor

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/http"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	configv1 "github.com/drover-project/drover/internal/config/v1"
	"github.com/drover-project/drover/internal/kube"
	"github.com/drover-project/drover/internal/providers"
)

// tryJoinAddress only warns of an address that doesn't answer, because machines may be on another network than this one.
func tryJoinAddress(ctx context.Context, config *configv1.Cluster) (string, error) {
	join, err := providers.ReadJoin(config)
	if err != nil {
		return "", err
	}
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
	return join.APIServer + " has a certificate of join.ca_file", response.Body.Close()
}

func reviewJoinRoles(ctx context.Context, reviewer kube.Reviewer) (string, error) {
	const requests = "certificatesigningrequests.certificates.k8s.io"
	var faults error
	for _, binding := range []struct {
		role, group string
		needed      []kube.Permission
	}{
		{"system:node-bootstrapper", kube.JoinGroup, may("create get list watch", requests)},
		{"system:certificates.k8s.io:certificatesigningrequests:nodeclient", kube.JoinGroup, may("create", requests+"/nodeclient")},
		{"system:certificates.k8s.io:certificatesigningrequests:selfnodeclient", "system:nodes", may("create", requests+"/selfnodeclient")},
	} {
		switch missing, err := lacks(ctx, reviewer, binding.group, binding.needed); {
		case apierrors.IsForbidden(err):
			return "", warn("they can't be checked with these credentials, which may not create subjectaccessreviews")
		case err != nil:
			return "", err
		case missing != "":
			faults = errors.Join(faults, fmt.Errorf("the group %s lacks the role %s; apply deploy/join.yaml", binding.group, binding.role))
		}
	}
	return "a kubelet with a token gets its certificate, and can renew it", faults
}
