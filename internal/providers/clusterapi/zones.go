package clusterapi

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/drover-project/drover/pkg/provider"
)

// domainOf returns a zone's failure domain. A zone is what Nodes and volumes call it, which a cloud controller decides.
func (p *Provider) domainOf(cluster *object, zone string) (string, error) {
	var domains []string
	for _, domain := range items(cluster, "status.failureDomains") {
		domains = append(domains, text(domain, "name"))
	}
	domain := cmp.Or(p.domains[zone], zone)
	if zone == "" || len(domains) == 0 || slices.Contains(domains, domain) {
		return domain, nil
	}
	return "", fmt.Errorf("%w: %s has no failure domain %q; use one of %s, or map the zone in failure_domains",
		provider.ErrInvalid, nameOf(cluster), domain, strings.Join(domains, ", "))
}

// checkZones compares one Node of each failure domain with the configuration.
func (p *Provider) checkZones(ctx context.Context) error {
	machines, err := p.listMachines(ctx, nil)
	if err != nil {
		return err
	}
	var problems []error
	seen := map[string]bool{"": true}
	for _, machine := range machines {
		domain, name := text(machine.Object, "spec.failureDomain"), text(machine.Object, "status.nodeRef.name")
		if seen[domain] || name == "" {
			continue
		}
		node, err := p.nodes.Get(ctx, name, metav1.GetOptions{})
		if err != nil || node.Labels[corev1.LabelTopologyZone] == "" {
			continue
		}
		seen[domain] = true
		if zone := node.Labels[corev1.LabelTopologyZone]; cmp.Or(p.domains[zone], zone) != domain {
			problems = append(problems, fmt.Errorf("the Node %s of the failure domain %s is in the zone %s; add `%[3]s: %[2]q` to failure_domains", name, domain, zone))
		}
	}
	return errors.Join(problems...)
}
