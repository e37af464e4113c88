package machines_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAClientOfAServiceWithOneReplicaSeesNoFailureThroughARollout(t *testing.T) {
	t.Parallel()
	const clientImage = "drover-client-node:test"
	s, client := sharedSite(t), randomName("client")
	s.buildImageWithProxy(t, clientImage, files{})
	s.joinWithProxy(t, client, clientImage, client, kubeletInContainer)
	d := s.installOnDocker(t)
	d.converge(`version: "1.34", fixed_node_count: 1, template: {os: old, resources: {platform: container, preset: small}}`)
	// The pod takes longer to start than to stop, so a plain eviction would leave a gap.
	s.kubectl(t, "apply", "-f", writeFile(t, "service.yaml", fmt.Sprintf(`---
{apiVersion: apps/v1, kind: Deployment, metadata: {name: %s}, spec: {selector: {matchLabels: {app: %[1]s}}, template: {metadata: {labels: {app: %[1]s}}, spec: {
  nodeSelector: {drover.dev/node-group: %[1]s},
  containers: [{name: web, image: %q, imagePullPolicy: Never, readinessProbe: {initialDelaySeconds: 8, periodSeconds: 1, timeoutSeconds: 10, httpGet: {port: 8080}}}]}}}}
---
{apiVersion: v1, kind: Service, metadata: {name: %[1]s}, spec: {selector: {app: %[1]s}, ports: [{port: 8080}]}}`, d.name, webImage)))
	first := d.awaitWeb(1)[0]
	request := fmt.Sprintf("(busybox timeout 20 busybox wget -q -O - http://%s:8080/ 2>&1; echo)", s.kubectl(t, "get", "service", d.name, "-o", "jsonpath={.spec.clusterIP}"))
	await(t, "the Service to answer", func() bool { return s.shell(t, client, request) == "ok\n" })
	s.shell(t, client, "while :; do "+request+" >>/run/answers; busybox usleep 50000; done >/dev/null 2>&1 &")
	answers := func() (good, bad int) {
		lines := strings.Split(s.shell(t, client, "cat /run/answers"), "\n")
		// The last one is still being written.
		lines = lines[:len(lines)-1]
		for _, line := range lines {
			if line == "ok" {
				good++
			}
		}
		return good, len(lines) - good
	}

	d.run("rollout", "restart", d.name, "--timeout", waitTimeout)
	second := d.awaitWeb(1)[0]
	assert.NotEqual(t, first.Spec.NodeName, second.Spec.NodeName)
	during, _ := answers()
	await(t, "the successor alone to answer", func() bool { good, _ := answers(); return good > during })
	good, bad := answers()
	t.Logf("%d requests were answered, and %d failed", good, bad)
	require.Zero(t, bad, s.shell(t, client, "busybox sort /run/answers | busybox uniq -c"))

	s.kubectl(t, "delete", "pod", second.Name, "--wait=false")
	await(t, "the client to notice a pod that goes without a successor", func() bool { _, bad := answers(); return bad > 0 })
	s.kubectl(t, "delete", "deployment,service", d.name)
	d.run("delete", d.name, "--wait", "--timeout", waitTimeout)
}
