package testbed

import (
	"crypto"
	"net/netip"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"
)

// PodCIDR is the range from which StartControlPlaneForKubelets gives each Node its own.
const PodCIDR = "10.244.0.0/16"

// StartControlPlaneForKubelets returns a control plane on this host:port that real kubelets can join with Drover's
// bootstrap tokens. As in a cluster of kubeadm's, the Node authorizer and NodeRestriction then limit them, and pods get the
// tokens of their service accounts.
func StartControlPlaneForKubelets(t testing.TB, address string) *ControlPlane {
	t.Helper()
	c := newControlPlane(t, address)
	c.writeSigningAuthority()
	c.apiServerFlags = []string{
		"--enable-bootstrap-token-auth", "--client-ca-file=signer.crt", "--authorization-mode=Node", "--enable-admission-plugins=NodeRestriction",
	}
	c.managerFlags = []string{
		"--cluster-signing-cert-file=signer.crt", "--cluster-signing-key-file=signer.key", "--allocate-node-cidrs", "--cluster-cidr=" + PodCIDR,
	}
	c.Start()
	c.publishAPIServer()
	roles := exec.Command(Tool(t, "kubectl"), "--kubeconfig", c.Kubeconfig, "--cache-dir", t.TempDir(), "create", "--validate=false", "-f", filepath.Join(Root(t), "deploy", "join.yaml"))
	output, err := roles.CombinedOutput()
	require.NoError(t, err, "%s", output)
	return c
}

// URL is that of the API server.
func (c *ControlPlane) URL() string { return "https://" + c.address }

// CAFile is the path of the authority of the API server's certificate.
func (c *ControlPlane) CAFile() string { return filepath.Join(c.dir, "server.crt") }

// publishAPIServer lets kube-proxy lead pods to the API server.
func (c *ControlPlane) publishAPIServer() {
	address := netip.MustParseAddrPort(c.address)
	_, err := c.Client.DiscoveryV1().EndpointSlices(metav1.NamespaceDefault).Create(c.t.Context(), &discoveryv1.EndpointSlice{
		ObjectMeta:  metav1.ObjectMeta{Name: "kubernetes", Labels: map[string]string{discoveryv1.LabelServiceName: "kubernetes"}},
		AddressType: discoveryv1.AddressTypeIPv4,
		Endpoints:   []discoveryv1.Endpoint{{Addresses: []string{address.Addr().String()}}},
		Ports:       []discoveryv1.EndpointPort{{Name: new("https"), Port: new(int32(address.Port()))}},
	}, metav1.CreateOptions{})
	require.NoError(c.t, err)
}

func (c *ControlPlane) writeSigningAuthority() {
	keyText, err := keyutil.MakeEllipticPrivateKeyPEM()
	require.NoError(c.t, err)
	key, err := keyutil.ParsePrivateKeyPEM(keyText)
	require.NoError(c.t, err)
	authority, err := cert.NewSelfSignedCACert(cert.Config{CommonName: "testbed"}, key.(crypto.Signer))
	require.NoError(c.t, err)
	text, err := cert.EncodeCertificates(authority)
	require.NoError(c.t, err)
	writeFile(c.t, c.dir, "signer.crt", text)
	writeFile(c.t, c.dir, "signer.key", keyText)
}
