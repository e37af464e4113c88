package clusterapi

import (
	"encoding/base64"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/yaml"

	"github.com/drover-project/drover/pkg/provider"
)

func parse(t *testing.T, kind, fields string) *object {
	o := &object{}
	text := fmt.Sprintf(`{kind: %s, metadata: {namespace: ns, name: a, creationTimestamp: "2030-01-01T00:00:00Z"}, %s}`, kind, fields)
	require.NoError(t, yaml.Unmarshal([]byte(text), &o.Object))
	return o
}

func TestAFaultIsToldFromProgressUnderBothContracts(t *testing.T) {
	for status, want := range map[string]string{
		`{failureReason: CreateError, failureMessage: no such image}`:                              "CreateError: no such image",
		`{deprecated: {v1beta1: {failureMessage: no such image}}}`:                                 "no such image",
		`{conditions: [{status: "False", severity: Error, reason: NoHost}]}`:                       "NoHost",
		`{conditions: [{status: "False", reason: CloningFailed, message: "disk\n  full"}]}`:        "CloningFailed: disk full",
		`{v1beta2: {conditions: [{status: "False", reason: InvalidMachineSpec}]}}`:                 "InvalidMachineSpec",
		`{conditions: [{status: "False", severity: Info, reason: WaitingForBootstrapData}]}`:       "",
		`{conditions: [{status: "False", reason: NotPaused}, {status: "False", reason: NoError}]}`: "",
	} {
		assert.Equal(t, want, faultOf(parse(t, "VM", "status: "+status)), status)
	}
}

func TestAMessageThatQuotesTheUserDataIsWithheld(t *testing.T) {
	document, err := provider.Request{UserData: "hunter2"}.CloudInit("", nil)
	require.NoError(t, err)
	for _, quoted := range []string{document, base64.StdEncoding.EncodeToString([]byte(document))} {
		assert.Equal(t, "CreateError: its message is withheld, because it quotes the user data", explain("CreateError", "bad value "+quoted))
	}
}

func TestAMachineThatWaitsIsReportedOnlyOnceItIsSlow(t *testing.T) {
	cluster, infrastructure := parse(t, "Cluster", ""), parse(t, "VM", "")
	waiting := parse(t, "Machine", `spec: {infrastructureRef: {kind: VM}}, status: {conditions: [{type: InfrastructureReady, status: "False", reason: WaitingForIP}]}`)
	ready := parse(t, "Machine", `status: {conditions: [{type: InfrastructureReady, status: "True"}]}`)
	early := waiting.GetCreationTimestamp().Add(time.Minute)
	late := early.Add(slowProvisioning)

	assert.Empty(t, whyNotProvisioned(cluster, waiting, infrastructure, early))
	assert.Empty(t, whyNotProvisioned(cluster, ready, infrastructure, late))
	assert.Equal(t, "VM ns/a is not ready yet: WaitingForIP", whyNotProvisioned(cluster, waiting, infrastructure, late))
	assert.Contains(t, whyNotProvisioned(cluster, parse(t, "Machine", ""), infrastructure, late), "check its controller")
	assert.Equal(t, "Machine ns/a has no VM", whyNotProvisioned(cluster, waiting, nil, early))
	assert.Equal(t, "Cluster ns/a is paused", whyNotProvisioned(parse(t, "Cluster", "spec: {paused: true}"), waiting, infrastructure, early))
}
