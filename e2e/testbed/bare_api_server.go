package testbed

import (
	"bytes"
	"encoding/json"
	"io"
	"net/http"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer/protobuf"
	"k8s.io/client-go/kubernetes/scheme"
)

// BareAPIServer is etcd and kube-apiserver alone. Nothing acts on its objects, so it can hold a very large cluster.
type BareAPIServer struct {
	*ControlPlane

	etcdURL string
}

// StartBareAPIServer returns a running one.
func StartBareAPIServer(t testing.TB) *BareAPIServer {
	t.Helper()
	s := &BareAPIServer{ControlPlane: NewControlPlane(t)}
	s.etcdURL = s.startEtcd()
	s.startAPIServer(s.etcdURL)
	s.awaitAPIServer()
	return s
}

// Store writes Nodes or pods, status and all, straight to etcd, at a fraction of the cost of two requests for each.
// The API server serves them a moment later.
func (s *BareAPIServer) Store(objects ...runtime.Object) {
	s.t.Helper()
	s.put(1, objects)
}

// Load is a faster Store for when nobody watches. Its objects share resource versions, so a watch can miss some.
func (s *BareAPIServer) Load(objects ...runtime.Object) {
	s.t.Helper()
	s.put(50, objects)
}

func (s *BareAPIServer) put(perTransaction int, objects []runtime.Object) {
	s.t.Helper()
	encoder := scheme.Codecs.EncoderForVersion(protobuf.NewSerializer(scheme.Scheme, scheme.Scheme), corev1.SchemeGroupVersion)
	for batch := range slices.Chunk(objects, perTransaction) {
		var puts []any
		for _, object := range batch {
			folder, meta := "pods", object.(metav1.Object)
			if _, isNode := object.(*corev1.Node); isNode {
				folder = "minions"
			}
			meta.SetResourceVersion("")
			value, err := runtime.Encode(encoder, object)
			require.NoError(s.t, err)
			key := path.Join("/registry", folder, meta.GetNamespace(), meta.GetName())
			puts = append(puts, map[string]any{"request_put": map[string][]byte{"key": []byte(key), "value": value}})
		}
		body, err := json.Marshal(map[string]any{"success": puts})
		require.NoError(s.t, err)
		response, err := http.Post(s.etcdURL+"/v3/kv/txn", "application/json", bytes.NewReader(body))
		require.NoError(s.t, err)
		answer, _ := io.ReadAll(response.Body)
		require.NoError(s.t, response.Body.Close())
		require.Equal(s.t, http.StatusOK, response.StatusCode, strings.TrimSpace(string(answer)))
	}
}
