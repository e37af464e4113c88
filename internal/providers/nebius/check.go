package nebius

import (
	"context"
	"errors"
	"fmt"
	"slices"

	computev1 "github.com/drover-project/drover/internal/gen/nebius/compute/v1"
	v1 "github.com/drover-project/drover/pkg/api/v1"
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
	problems, seen := []error{err}, map[string]bool{}
	for _, platform := range p.catalog.GetPlatforms() {
		problems = append(problems, p.checkPlatform(ctx, platform))
	}
	for _, image := range p.catalog.GetImages() {
		if !seen[image.GetId()] {
			problems = append(problems, p.checkImage(ctx, image))
		}
		seen[image.GetId()] = true
	}
	return errors.Join(problems...)
}

func (p *Provider) checkPlatform(ctx context.Context, listed *v1.Platform) error {
	platform, err := p.platforms.GetByName(ctx, &v1.GetByNameRequest{ParentId: p.project, Name: listed.GetName()})
	if err != nil {
		return p.lookupError("platform", listed.GetName(), err)
	}
	var offered []string
	for _, preset := range platform.GetSpec().GetPresets() {
		offered = append(offered, preset.GetName())
	}
	var problems []error
	for _, preset := range listed.GetPresets() {
		if !slices.Contains(offered, preset.GetName()) {
			problems = append(problems, fmt.Errorf("the platform %s has no preset %s; use one of %v in the catalog", listed.GetName(), preset.GetName(), offered))
		}
	}
	return errors.Join(problems...)
}

func (p *Provider) checkImage(ctx context.Context, image *v1.Image) (err error) {
	if family := familyOf(image); family != nil {
		_, err = p.images.GetLatestByFamily(ctx, &computev1.GetImageLatestByFamilyRequest{ImageFamily: family.GetImageFamily(), ParentId: family.GetParentId()})
	} else {
		_, err = p.images.Get(ctx, &computev1.GetImageRequest{Id: image.GetId()})
	}
	return p.lookupError("image", image.GetId(), err)
}

func (p *Provider) lookupError(kind, name string, err error) error {
	switch {
	case err == nil:
		return nil
	case failureOf(err).missing(p.project):
		return fmt.Errorf("the %s %s does not exist for %s; correct it in the catalog", kind, name, p.project)
	default:
		return fmt.Errorf("look up the %s %s: %w", kind, name, err)
	}
}
