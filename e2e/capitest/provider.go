package capitest

import (
	"context"
	"errors"
	"slices"
	"sync"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/dynamic/dynamicinformer"

	"github.com/drover-project/drover/e2e/testbed"
)

const finalizer = "infrastructure.cluster.x-k8s.io/host"

var machines = schema.GroupVersionResource{Group: "cluster.x-k8s.io", Version: "v1beta2", Resource: "machines"}

// Host is a machine that the provider has started.
type Host struct{ Name, ProviderID, UserData string }

// Options say what happens beyond the provider.
type Options struct {
	// Boot is called once for each host.
	Boot func(Host)
	// HasNode tells whether a host's Node exists.
	HasNode func(Host) bool
}

// Provider provisions the machines of one namespace.
type Provider struct {
	options    Options
	management *testbed.ManagementCluster
	namespace  string

	mu      sync.Mutex
	running map[types.UID]Host
	booted  int
}

// Start runs a provider until the test ends.
func Start(t testing.TB, management *testbed.ManagementCluster, namespace string, options Options) *Provider {
	p := &Provider{options: options, management: management, namespace: namespace, running: map[types.UID]Host{}}
	var loop sync.WaitGroup
	t.Cleanup(loop.Wait)
	for _, name := range []string{"toymachines", "oldmachines"} {
		resource := API.WithResource(name)
		informer := dynamicinformer.NewFilteredDynamicInformer(management.Objects, resource, namespace, 0, nil, nil).Informer()
		client := management.Objects.Resource(resource).Namespace(namespace)
		loop.Go(func() { informer.RunWithContext(t.Context()) })
		loop.Go(func() {
			wait.UntilWithContext(t.Context(), func(ctx context.Context) {
				for _, cached := range informer.GetStore().List() {
					err := p.reconcile(ctx, client, cached.(*unstructured.Unstructured).DeepCopy())
					if err != nil && !apierrors.IsConflict(err) && !apierrors.IsNotFound(err) && ctx.Err() == nil {
						t.Logf("the infrastructure provider will try again: %v", err)
					}
				}
			}, 50*time.Millisecond)
		})
	}
	return p
}

// Hosts returns the names of those that run, in order.
func (p *Provider) Hosts() (names []string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, host := range p.running {
		names = append(names, host.Name)
	}
	slices.Sort(names)
	return names
}

// Booted returns how many hosts it has ever started.
func (p *Provider) Booted() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.booted
}

func (p *Provider) reconcile(ctx context.Context, client dynamic.ResourceInterface, o *unstructured.Unstructured) error {
	finalizers, owner := o.GetFinalizers(), metav1.GetControllerOf(o)
	switch held := slices.Contains(finalizers, finalizer); {
	case o.GetDeletionTimestamp() != nil:
		// A test holds a host's deletion up with a finalizer of its own.
		if !held || len(finalizers) > 1 {
			return nil
		}
		p.mu.Lock()
		delete(p.running, o.GetUID())
		p.mu.Unlock()
		o.SetFinalizers(nil)
	case owner == nil || owner.Kind != "Machine" || o.Object["status"] != nil:
		return nil
	case !held:
		o.SetFinalizers(append(finalizers, finalizer))
	default:
		if err := p.provision(ctx, o, owner.Name); err != nil || o.Object["status"] == nil {
			return err
		}
	}
	_, err := client.Update(ctx, o, metav1.UpdateOptions{})
	return err
}

// provision sets the status once there is an outcome.
func (p *Provider) provision(ctx context.Context, o *unstructured.Unstructured, machineName string) error {
	spec, old := o.Object["spec"].(map[string]any), o.GetKind() == "OldMachine"
	switch message, fails := spec["fail"]; {
	case fails && old:
		o.Object["status"] = map[string]any{"failureReason": "CreateError", "failureMessage": message}
		return nil
	case fails:
		o.Object["status"] = map[string]any{"conditions": []any{map[string]any{
			"type": "Ready", "status": "False", "reason": "InstanceCreateFailed", "message": message, "lastTransitionTime": time.Now().UTC().Format(time.RFC3339),
		}}}
		return nil
	}
	host, err := p.boot(ctx, o, machineName)
	if err != nil || spec["lateID"] == true && !p.options.HasNode(host) {
		return err
	}
	spec["providerID"] = host.ProviderID
	o.Object["status"] = map[string]any{"initialization": map[string]any{"provisioned": true}}
	if old {
		o.Object["status"] = map[string]any{"ready": true}
	}
	return nil
}

func (p *Provider) boot(ctx context.Context, o *unstructured.Unstructured, machineName string) (Host, error) {
	p.mu.Lock()
	host, runs := p.running[o.GetUID()]
	p.mu.Unlock()
	if runs {
		return host, nil
	}
	machine, err := p.management.Objects.Resource(machines).Namespace(p.namespace).Get(ctx, machineName, metav1.GetOptions{})
	if err != nil {
		return host, err
	}
	secretName, _, _ := unstructured.NestedString(machine.Object, "spec", "bootstrap", "dataSecretName")
	secret, err := p.management.Client.CoreV1().Secrets(p.namespace).Get(ctx, secretName, metav1.GetOptions{})
	if err != nil {
		return host, err
	}
	if format := string(secret.Data["format"]); format != "cloud-config" {
		return host, errors.New("the bootstrap data has the unknown format " + format)
	}
	host = Host{Name: o.GetName(), ProviderID: "toy://" + string(o.GetUID()), UserData: string(secret.Data["value"])}
	p.mu.Lock()
	p.running[o.GetUID()] = host
	p.booted++
	p.mu.Unlock()
	p.options.Boot(host)
	return host, nil
}
