package testbed

import (
	"bytes"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"k8s.io/client-go/tools/clientcmd"
)

// auditPolicy keeps to one user, so that the API server spends nothing on recording its own controllers.
const auditPolicy = `
apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [RequestReceived]
rules:
  - {level: Metadata, users: [audited]}
`

// AuditedControlPlane is a control plane that records the requests of one administrator.
type AuditedControlPlane struct {
	*ControlPlane

	// AuditedKubeconfig is the path of that administrator's kubeconfig.
	AuditedKubeconfig string
}

// Request is one call as the API server recorded it.
type Request struct {
	UserAgent, Verb string
	// Resource is such as "nodes" or "pods/eviction", or else the path.
	Resource string
	// Namespace and Name are empty for a call about all objects of a kind.
	Namespace, Name    string
	Status             int
	Received, Answered time.Time
}

// StartAuditedControlPlane returns a running control plane for one test alone.
func StartAuditedControlPlane(t testing.TB) *AuditedControlPlane {
	t.Helper()
	c := NewControlPlane(t)
	token := rand.Text()
	tokens, err := os.ReadFile(filepath.Join(c.dir, "tokens.csv"))
	require.NoError(t, err)
	writeFile(t, c.dir, "tokens.csv", fmt.Appendf(tokens, "%s,audited,audited,system:masters\n", token))
	config, err := clientcmd.LoadFromFile(c.Kubeconfig)
	require.NoError(t, err)
	config.AuthInfos["admin"].Token = token
	kubeconfig := filepath.Join(c.dir, "audited-kubeconfig")
	require.NoError(t, clientcmd.WriteToFile(*config, kubeconfig))

	writeFile(t, c.dir, "audit.yaml", []byte(auditPolicy))
	c.apiServerFlags = append(c.apiServerFlags, "--audit-policy-file=audit.yaml", "--audit-log-path=audit.log")
	c.Start()
	return &AuditedControlPlane{ControlPlane: c, AuditedKubeconfig: kubeconfig}
}

// Requests returns the answered calls that arrived from this time on. A watch counts as answered once it is open.
func (c *AuditedControlPlane) Requests(t testing.TB, since time.Time) (requests []Request) {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(c.dir, "audit.log"))
	require.NoError(t, err)
	seen := map[string]bool{}
	// The last line may be half written.
	for line := range bytes.Lines(text[:bytes.LastIndexByte(text, '\n')+1]) {
		var event struct {
			AuditID, UserAgent, Verb, RequestURI     string
			ObjectRef                                struct{ Resource, Subresource, Namespace, Name string }
			ResponseStatus                           struct{ Code int }
			RequestReceivedTimestamp, StageTimestamp time.Time
		}
		require.NoError(t, json.Unmarshal(line, &event))
		if seen[event.AuditID] || event.RequestReceivedTimestamp.Before(since) {
			continue
		}
		seen[event.AuditID] = true
		resource := strings.TrimSuffix(event.ObjectRef.Resource+"/"+event.ObjectRef.Subresource, "/")
		if resource == "" {
			resource = event.RequestURI
		}
		requests = append(requests, Request{
			UserAgent: event.UserAgent, Verb: event.Verb, Resource: resource, Namespace: event.ObjectRef.Namespace, Name: event.ObjectRef.Name,
			Status:   event.ResponseStatus.Code,
			Received: event.RequestReceivedTimestamp, Answered: event.StageTimestamp,
		})
	}
	return requests
}
