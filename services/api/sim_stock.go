package api

import (
	"context"
	"slices"
	"strings"

	"connectrpc.com/connect"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/drover-project/drover/internal/providers/sim"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

func (s *server) ListStock(ctx context.Context, _ *v1.ListStockRequest) (*v1.ListStockResponse, error) {
	p, err := s.simProvider(ctx)
	if err != nil {
		return nil, err
	}
	rules, err := p.Stock()
	response := &v1.ListStockResponse{}
	for _, r := range rules {
		response.Items = append(response.Items, &v1.SimStockRule{Zone: r.Zone, Platform: r.Platform, Preset: r.Preset, Preemptible: r.Preemptible, InStock: r.InStock})
	}
	return response, err
}

func (s *server) SetStock(ctx context.Context, request *v1.SetStockRequest) (*v1.SetStockResponse, error) {
	p, err := s.simProvider(ctx)
	if err != nil {
		return nil, err
	}
	r := request.GetRule()
	if r == nil {
		return nil, errorf(connect.CodeInvalidArgument, "the rule is missing; give an empty one to take everything out of stock")
	}
	rule := sim.StockRule{Zone: r.GetZone(), Platform: r.GetPlatform(), Preset: r.GetPreset(), Preemptible: r.Preemptible, InStock: r.GetInStock()}
	stored, err := p.Stock()
	if err != nil {
		return nil, err
	}
	// A rule can still be lifted once its zone or its type is gone.
	if !slices.ContainsFunc(stored, func(old sim.StockRule) bool { return old.Zone == rule.Zone }) {
		if err := s.checkZone(ctx, p, rule.Zone, "for all zones"); err != nil {
			return nil, err
		}
	}
	if !slices.ContainsFunc(stored, func(old sim.StockRule) bool { return old.Platform == rule.Platform && old.Preset == rule.Preset }) {
		if err := s.checkType(ctx, rule.Platform, rule.Preset); err != nil {
			return nil, err
		}
	}
	return &v1.SetStockResponse{}, p.SetStock(rule)
}

// checkType refuses a platform or a preset that the catalog lacks. Either may be empty.
func (s *server) checkType(ctx context.Context, platform, preset string) error {
	cluster, err := s.cluster(ctx, "")
	if err != nil {
		return err
	}
	platforms, presets, owner := sets.New[string](), sets.New[string](), "the catalog"
	for _, listed := range cluster.Config.GetCatalog().GetPlatforms() {
		if platforms.Insert(listed.GetName()); platform != "" && platform != listed.GetName() {
			continue
		}
		for _, p := range listed.GetPresets() {
			presets.Insert(p.GetName())
		}
	}
	if platforms.Has(platform) {
		owner = platform
	} else if platform != "" {
		return errorf(connect.CodeNotFound, "the catalog has no platform %.80q; use one of %s", platform, strings.Join(sets.List(platforms), ", "))
	}
	if preset != "" && !presets.Has(preset) {
		return errorf(connect.CodeNotFound, "%s has no preset %.80q; use one of %s", owner, preset, strings.Join(sets.List(presets), ", "))
	}
	return nil
}
