package machines_test

import (
	"context"
	"net"
	"net/netip"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/net/dns/dnsmessage"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const clusterDomain = "cluster.local"

// serveClusterDNS stands in for CoreDNS, at the gateway. It knows one namespace's Services, and the pods of headless ones.
func (s *site) serveClusterDNS(t *testing.T, namespace string) {
	conn, err := net.ListenPacket("udp", gateway+":53")
	require.NoError(t, err)
	var server sync.WaitGroup
	t.Cleanup(func() {
		_ = conn.Close()
		server.Wait()
	})
	server.Go(func() {
		for packet := make([]byte, 1500); ; {
			size, asker, err := conn.ReadFrom(packet)
			if err != nil {
				return
			}
			var query dnsmessage.Message
			if query.Unpack(packet[:size]) != nil || len(query.Questions) != 1 {
				continue
			}
			server.Go(func() {
				if answer, err := s.answerDNS(t.Context(), namespace, query).Pack(); err == nil {
					_, _ = conn.WriteTo(answer, asker)
				}
			})
		}
	})
}

func (s *site) answerDNS(ctx context.Context, namespace string, query dnsmessage.Message) *dnsmessage.Message {
	question := query.Questions[0]
	reply := &dnsmessage.Message{Header: dnsmessage.Header{ID: query.ID, Response: true, Authoritative: true}, Questions: query.Questions}
	name, inNamespace := strings.CutSuffix(question.Name.String(), "."+namespace+".svc."+clusterDomain+".")
	if !inNamespace {
		reply.RCode = dnsmessage.RCodeNameError
	} else if question.Type == dnsmessage.TypeA {
		if address, err := netip.ParseAddr(s.addressOf(ctx, namespace, name)); err != nil {
			reply.RCode = dnsmessage.RCodeNameError
		} else {
			reply.Answers = []dnsmessage.Resource{{
				Header: dnsmessage.ResourceHeader{Name: question.Name, Class: dnsmessage.ClassINET}, Body: &dnsmessage.AResource{A: address.As4()},
			}}
		}
	}
	return reply
}

// addressOf looks up SERVICE or POD.SERVICE, and returns "" if there is none.
func (s *site) addressOf(ctx context.Context, namespace, name string) string {
	pod, service, ofPod := strings.Cut(name, ".")
	if !ofPod {
		found, err := s.plane.Client.CoreV1().Services(namespace).Get(ctx, name, metav1.GetOptions{})
		if err != nil || found.Spec.ClusterIP == corev1.ClusterIPNone {
			return ""
		}
		return found.Spec.ClusterIP
	}
	list, err := s.plane.Client.DiscoveryV1().EndpointSlices(namespace).List(ctx, metav1.ListOptions{LabelSelector: discoveryv1.LabelServiceName + "=" + service})
	if err != nil {
		return ""
	}
	for _, slice := range list.Items {
		for _, endpoint := range slice.Endpoints {
			if endpoint.Hostname != nil && *endpoint.Hostname == pod && *endpoint.Conditions.Ready {
				return endpoint.Addresses[0]
			}
		}
	}
	return ""
}
