package memory

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"strconv"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/drover-project/drover/internal/kube"
)

const stateFormat = 1

// header is the first line of a state file.
type header struct {
	Format    int    `json:"format"`
	Revision  uint64 `json:"revision"`
	Evictions int64  `json:"evictions"`
	// Objects counts the lines that were written with the header. Any after those are changes of Nodes and policies.
	Objects int `json:"objects"`

	Marks map[string]kube.LogMark `json:"marks,omitempty"`
}

// entry is one of the other lines, and has one field set.
type entry struct {
	Deployment  *appsv1.Deployment            `json:"deployment,omitempty"`
	DaemonSet   *appsv1.DaemonSet             `json:"daemonSet,omitempty"`
	Budget      *policyv1.PodDisruptionBudget `json:"budget,omitempty"`
	Attachment  *storagev1.VolumeAttachment   `json:"attachment,omitempty"`
	Claim       *corev1.PersistentVolumeClaim `json:"claim,omitempty"`
	Pod         *corev1.Pod                   `json:"pod,omitempty"`
	Node        *corev1.Node                  `json:"node,omitempty"`
	DeletedNode string                        `json:"deletedNode,omitempty"`

	Tenancy        *tenancy `json:"tenancy,omitempty"`
	DeletedTenancy string   `json:"deletedTenancy,omitempty"`
}

// snapshot lists the cluster's objects, with owners before their pods.
func (c *Cluster) snapshot() (header, []entry) {
	var entries []entry
	for _, t := range sortedValues(c.tenancyTable.objects) {
		entries = append(entries, entry{Tenancy: t})
	}
	for _, d := range sortedValues(c.deployments) {
		entries = append(entries, entry{Deployment: d.Deployment})
	}
	for _, d := range sortedValues(c.daemonSets) {
		entries = append(entries, entry{DaemonSet: d.DaemonSet})
	}
	for _, object := range sortedValues(c.budgetTable.objects) {
		entries = append(entries, entry{Budget: object})
	}
	for _, object := range sortedValues(c.attachmentTable.objects) {
		entries = append(entries, entry{Attachment: object})
	}
	for _, object := range sortedValues(c.claimTable.objects) {
		entries = append(entries, entry{Claim: object})
	}
	for _, object := range sortedValues(c.nodeTable.objects) {
		entries = append(entries, entry{Node: object})
	}
	for _, in := range sortedValues(c.namespaces) {
		for _, p := range in.pods.items() {
			entries = append(entries, entry{Pod: p.Pod})
		}
	}
	return header{Format: stateFormat, Revision: c.revision, Evictions: c.evictions, Objects: len(entries), Marks: maps.Clone(c.marks)}, entries
}

func writeState(to io.Writer, head header, entries []entry) error {
	buffered := bufio.NewWriter(to)
	encoder := json.NewEncoder(buffered)
	if err := encoder.Encode(head); err != nil {
		return err
	}
	for _, e := range entries {
		if err := encoder.Encode(e); err != nil {
			return err
		}
	}
	return buffered.Flush()
}

// readState fills an empty cluster. Delays that were running start again.
func (c *Cluster) readState(from io.Reader) error {
	decoder := json.NewDecoder(from)
	var head header
	if err := decoder.Decode(&head); err != nil {
		return fmt.Errorf("line 1: %w", err)
	}
	if head.Format != stateFormat {
		return fmt.Errorf("it has format %d, and this version of Drover reads format %d", head.Format, stateFormat)
	}
	c.revision, c.evictions = head.Revision, head.Evictions
	maps.Copy(c.marks, head.Marks)
	for read := 0; ; read++ {
		var e entry
		err := decoder.Decode(&e)
		// A crash or a full disk may have cut a change short.
		_, garbled := errors.AsType[*json.SyntaxError](err)
		if read >= head.Objects && (garbled || errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF)) {
			return nil
		}
		if err == nil {
			err = c.restore(e)
		}
		if err != nil {
			return fmt.Errorf("line %d: %w", read+2, err)
		}
	}
}

func (c *Cluster) restore(e entry) error {
	switch {
	case e.Deployment != nil && e.Deployment.Spec.Replicas != nil:
		c.trackDeployment(c.deploymentTable.restore(e.Deployment))
	case e.DaemonSet != nil:
		c.trackDaemonSet(c.daemonSetTable.restore(e.DaemonSet))
	case e.Budget != nil:
		c.trackBudget(c.budgetTable.restore(e.Budget))
	case e.Attachment != nil:
		c.attachmentTable.restore(e.Attachment)
	case e.Claim != nil:
		c.claimTable.restore(e.Claim)
	case e.Pod != nil && c.pods[keyOf(e.Pod)] == nil:
		c.trackPod(c.podTable.restore(e.Pod))
	case e.Node != nil:
		c.trackNode(c.nodeTable.restore(e.Node))
	case e.DeletedNode != "":
		c.removeNode(c.node(e.DeletedNode))
	case e.Tenancy != nil:
		c.tenancyTable.restore(e.Tenancy)
	case e.DeletedTenancy != "":
		c.tenancyTable.remove(e.DeletedTenancy)
	default:
		return errors.New("it holds nothing that this cluster could have written")
	}
	return nil
}

// restore stores an object under the resource version that it has.
func (t *table[T]) restore(saved T) T {
	t.objects[keyOf(saved)] = saved
	t.cluster.revision = max(t.cluster.revision, revisionOf(saved))
	return saved
}

func revisionOf(object metav1.Object) uint64 {
	revision, _ := strconv.ParseUint(object.GetResourceVersion(), 10, 64) // Anything else is older than all numbers.
	return revision
}
