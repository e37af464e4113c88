package admission

import (
	"fmt"

	v1 "github.com/drover-project/drover/pkg/api/v1"
	"github.com/drover-project/drover/pkg/provider"
)

// restarts refuses every field that leads to a restart, if the provider has none.
func (p *Problems) restarts(spec *v1.NodeGroupSpec, traits provider.Traits) {
	if !traits.NoRestart {
		return
	}
	refuse := func(field string, value, instead fmt.Stringer) {
		p.Add(field, "%s restarts machines, which the cluster's provider, %s, can't do; use %s", value, traits.Name, instead)
	}
	if action := spec.GetAutoRepair().GetAction(); action == v1.Repair_RESTART {
		refuse("spec.auto_repair.action", action, v1.Repair_REPLACE)
	}
	rules := spec.GetAutoRepair().GetConditions()
	for i, rule := range rules[:min(len(rules), maxListLength)] {
		if rule.GetAction() == v1.Repair_RESTART {
			refuse(fmt.Sprintf("spec.auto_repair.conditions[%d].action", i), rule.GetAction(), v1.Repair_REPLACE)
		}
	}
	if policy := spec.GetMaintenance().GetPolicy(); policy == v1.Maintenance_RESTART_IN_PLACE || policy == v1.Maintenance_MIGRATE_WITHIN_NODE_GROUP {
		refuse("spec.maintenance.policy", policy, v1.Maintenance_DEFAULT)
	}
}
