package sim

import (
	"fmt"
	"slices"

	"github.com/drover-project/drover/internal/group"
	v1 "github.com/drover-project/drover/pkg/api/v1"
	"github.com/drover-project/drover/pkg/provider"
)

// StockRule says whether the offerings that it selects are in stock. A selector that is not set matches all.
type StockRule struct {
	Zone        string `json:"zone,omitempty"`
	Platform    string `json:"platform,omitempty"`
	Preset      string `json:"preset,omitempty"`
	Preemptible *bool  `json:"preemptible,omitempty"`
	InStock     bool   `json:"in_stock,omitempty"`
}

func (r StockRule) selectors() [4]string {
	preemptible := ""
	if r.Preemptible != nil {
		preemptible = fmt.Sprint(*r.Preemptible)
	}
	return [...]string{r.Zone, r.Platform, r.Preset, preemptible}
}

// covers reports whether r selects every offering that the other does.
func (r StockRule) covers(other StockRule) bool {
	own, others := r.selectors(), other.selectors()
	return slices.EqualFunc(own[:], others[:], func(a, b string) bool { return a == "" || a == b })
}

// overlaps reports whether both select some offering.
func (r StockRule) overlaps(other StockRule) bool {
	own, others := r.selectors(), other.selectors()
	return slices.EqualFunc(own[:], others[:], func(a, b string) bool { return a == "" || b == "" || a == b })
}

// SetStock adds a rule, which overrules the earlier ones. It stops no machine.
func (p *Provider) SetStock(rule StockRule) error {
	return p.store.locked(func() error {
		earlier, err := p.store.stock()
		if err != nil {
			return err
		}
		var rules []StockRule
		for _, r := range append(slices.DeleteFunc(earlier, rule.covers), rule) {
			// Being in stock is worth a rule only as an exception to one that is left.
			if !r.InStock || slices.ContainsFunc(rules, func(out StockRule) bool { return !out.InStock && out.overlaps(r) }) {
				rules = append(rules, r)
			}
		}
		return p.store.write(stockFile, rules)
	})
}

// Stock returns the rules that still count. The last that selects an offering decides, and without one it is in stock.
func (p *Provider) Stock() ([]StockRule, error) { return p.store.stock() }

func (p *Provider) checkStock(zone string, template *v1.NodeTemplate) error {
	rules, err := p.store.stock()
	if err != nil {
		return err
	}
	o := group.Offering{
		Zone: zone, Platform: template.GetResources().GetPlatform(), Preset: template.GetResources().GetPreset(), Preemptible: template.GetPreemptible() != nil,
	}
	inStock := true
	for _, r := range rules {
		if r.covers(StockRule{Zone: o.Zone, Platform: o.Platform, Preset: o.Preset, Preemptible: &o.Preemptible}) {
			inStock = r.InStock
		}
	}
	if !inStock {
		return fmt.Errorf("%w: %s is out of stock", provider.ErrNoCapacity, o)
	}
	return nil
}
