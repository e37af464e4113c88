package memory_test

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"os"
	"slices"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/stretchr/testify/require"
	"sigs.k8s.io/yaml"

	"github.com/drover-project/drover/internal/kube/memory"
)

func shop(tb testing.TB) string {
	tb.Helper()
	data, err := os.ReadFile("testdata/shop.yaml")
	require.NoError(tb, err)
	return string(data)
}

func times(count int, outcome string) []string { return slices.Repeat([]string{outcome}, count) }

func TestApplyAndDeleteReportEachObject(t *testing.T) {
	w := open(t, instant)
	w.addNode("a")

	results, err := w.Apply(shop(t))
	require.NoError(t, err)
	require.Equal(t, []memory.Result{
		{Kind: "Deployment", Namespace: "shop", Name: "web", Outcome: "created"},
		{Kind: "DaemonSet", Namespace: "kube-system", Name: "agent", Outcome: "created"},
		{Kind: "PodDisruptionBudget", Namespace: "shop", Name: "web", Outcome: "created"},
		{Kind: "Pod", Namespace: "default", Name: "shell", Outcome: "created"},
	}, results)
	require.Equal(t, map[string]int{"Running": 5}, w.statuses())
	require.Equal(t, "2026-03-01", w.Pods()[4].Labels["released"])

	edited := strings.NewReplacer(":1", ":2", "maxUnavailable", "minAvailable", "busybox", "alpine").Replace(shop(t))
	require.Equal(t, times(4, "configured"), w.apply(edited))
	require.Equal(t, map[string]int{"example.com/web:2": 3, "example.com/agent:2": 1, "alpine": 1}, w.images())
	require.Equal(t, times(4, "unchanged"), w.apply(edited))
	require.Equal(t, times(4, "deleted"), w.delete(edited))
	require.Empty(t, w.Pods())
	require.Equal(t, times(4, "not found"), w.delete(edited))
}

func TestARelabelledPodKeepsRunning(t *testing.T) {
	w := open(t, instant)
	w.addNode("a")
	w.apply(pod("web", container))
	uid := w.Pods()[0].UID

	require.Equal(t, []string{"configured"}, w.apply(strings.Replace(pod("web", container), "app: web", "app: shop", 1)))

	require.Equal(t, uid, w.Pods()[0].UID)
	require.Equal(t, "shop", w.Pods()[0].Labels["app"])
}

func TestEveryWayToSaveAFileMeansTheSame(t *testing.T) {
	clean := shop(t)
	var values []string
	for _, document := range strings.Split(clean, "\n---")[1:5] {
		compact, err := yaml.YAMLToJSON([]byte(document))
		require.NoError(t, err)
		var indented bytes.Buffer
		require.NoError(t, json.Indent(&indented, compact, "", "\t"))
		values = append(values, indented.String())
	}
	list := `{"apiVersion": "v1", "kind": "List", "metadata": {"resourceVersion": ""}, "items": [` + strings.Join(values, ",") + "]}"
	yamlList, err := yaml.JSONToYAML([]byte(list))
	require.NoError(t, err)
	wide, err := binary.Append(nil, binary.LittleEndian, utf16.Encode([]rune("\ufeff"+clean)))
	require.NoError(t, err)

	w := open(t, instant)
	w.apply(clean)
	for name, text := range map[string]string{
		"byte order mark":   "\ufeff" + clean,
		"CRLF":              strings.ReplaceAll(clean, "\n", "\r\n"),
		"UTF-16":            string(wide),
		"joined files":      strings.Replace(clean, "\n---\napiVersion: policy", "\n\ufeff---\napiVersion: policy", 1),
		"JSON values":       strings.Join(values, "\n"),
		"JSON documents":    strings.Join(values, "\n---\n"),
		"JSON list":         "\ufeff" + strings.ReplaceAll(list, "\n", "\r\n"),
		"YAML list":         string(yamlList),
		"other quantities":  strings.Replace(clean, "cpu: 0.5, memory: 1Gi", "cpu: 500m, memory: 1024Mi", 1),
		"default namespace": strings.Replace(clean, "name: shell", "name: shell\n  namespace: default", 1),
	} {
		t.Run(name, func(t *testing.T) { require.Equal(t, times(4, "unchanged"), world{w.Cluster, t}.apply(text)) })
	}
}

func TestDeleteNeedsOnlyNames(t *testing.T) {
	w := open(t, instant)
	w.apply(deployment("web", 1, container))
	const named = "{apiVersion: apps/v1, kind: Deployment, metadata: {name: web}}"

	_, err := w.Delete(named + "\n---\n{apiVersion: v1, kind: Pod}")
	require.ErrorContains(t, err, "metadata.name")
	require.Len(t, w.Pods(), 1)

	require.Equal(t, []string{"deleted"}, w.delete(named))
}

func FuzzApply(f *testing.F) {
	f.Add(shop(f))
	for _, c := range refusals {
		if len(c.manifest) < 1000 {
			f.Add(c.manifest)
		}
	}
	f.Fuzz(func(t *testing.T, text string) {
		w := open(t, instant)
		w.addNode("a")
		results, err := w.Apply(text)
		if err != nil {
			require.Empty(t, w.Pods())
			return
		}
		require.Equal(t, times(len(results), "unchanged"), w.apply(text))
		require.Equal(t, times(len(results), "deleted"), w.delete(text))
		require.Empty(t, w.Pods())
	})
}
