package nebius

import (
	"context"
	"errors"
	"fmt"
	"slices"

	computev1 "github.com/nebius/gosdk/proto/nebius/compute/v1"
)

// Check logs in, reads the project, and looks up all that the catalog names. It only reads, so it can't tell whether
// the account may create instances.
func (p *Provider) Check(ctx context.Context) error {
	if _, err := p.instances.List(ctx, &computev1.ListInstancesRequest{ParentId: p.project, PageSize: 1}); err != nil {
		if f := failureOf(err); f.code != 0 && !f.denied() {
			err = fmt.Errorf("%w; check endpoint and project_id", err)
		}
		return fmt.Errorf("list the instances of %s: %w", p.project, err)
	}
	_, err := p.notices(ctx)
	problems, seen := []error{err, p.checkPlatforms(ctx)}, map[string]bool{}
	for _, image := range p.catalog.GetImages() {
		if !seen[image.GetId()] {
			problems = append(problems, p.checkImage(ctx, image.GetId()))
		}
		seen[image.GetId()] = true
	}
	return errors.Join(problems...)
}

// checkPlatforms lists the platforms even if the catalog writes none, because it then takes them from that list.
func (p *Provider) checkPlatforms(ctx context.Context) error {
	platforms, err := p.listPlatforms(ctx)
	if err != nil {
		return err
	}
	presets := map[string][]string{}
	for _, platform := range platforms {
		for _, preset := range platform.GetSpec().GetPresets() {
			presets[platform.GetMetadata().GetName()] = append(presets[platform.GetMetadata().GetName()], preset.GetName())
		}
	}
	var problems []error
	for _, written := range p.catalog.GetPlatforms() {
		offered := presets[written.GetName()]
		if offered == nil {
			problems = append(problems, p.errNotOffered("platform", written.GetName()))
			continue
		}
		for _, preset := range written.GetPresets() {
			if !slices.Contains(offered, preset.GetName()) {
				problems = append(problems, fmt.Errorf("the platform %s has no preset %s; use one of %v in the catalog", written.GetName(), preset.GetName(), offered))
			}
		}
	}
	return errors.Join(problems...)
}

func (p *Provider) checkImage(ctx context.Context, id string) error {
	image, err := p.findImage(ctx, id)
	if image == nil && err == nil {
		return p.errNotOffered("image", id)
	}
	return err
}

func (p *Provider) errNotOffered(kind, name string) error {
	return fmt.Errorf("the %s %s does not exist for %s; correct it in the catalog", kind, name, p.project)
}
