package clusterapi

import (
	"context"
	"errors"
	"fmt"
	"time"
)

// stuckHandover is far longer than a handover takes.
const stuckHandover = time.Minute

// Check is for `drover doctor`. It tries a clone of each template as a dry run, and changes nothing.
func (p *Provider) Check(ctx context.Context) error {
	cluster, err := p.activeCluster(ctx)
	if err != nil {
		return err
	}
	problems := []error{p.checkHandovers(ctx), p.checkZones(ctx)}
	seen := map[templateRef]bool{}
	for _, image := range p.catalog.GetImages() {
		for platform, preset := range typesOf(p.catalog, image) {
			ref, err := templateFor(image.GetId(), platform, preset)
			if err == nil && !seen[ref] {
				seen[ref] = true
				err = p.checkTemplate(ctx, cluster, ref)
			}
			problems = append(problems, err)
		}
	}
	return errors.Join(problems...)
}

func (p *Provider) checkTemplate(ctx context.Context, cluster *object, ref templateRef) error {
	trial, err := p.cloneTemplate(ctx, cluster, ref, "drover-doctor")
	if err != nil {
		return err
	}
	if err := trial.dryRun(ctx); err != nil {
		return fmt.Errorf("a clone of %s %s is refused: %w", ref.kind.Kind, ref.name, err)
	}
	return nil
}

// checkHandovers names what an adoption has paused and not resumed, as when its Node went down during a crash.
func (p *Provider) checkHandovers(ctx context.Context) error {
	sets, err := p.listSets(ctx)
	if err != nil {
		return err
	}
	var problems []error
	seen := map[string]bool{"": true}
	for _, set := range sets {
		problems = append(problems, checkNotStuck(&set))
		if name := controllerOf(&set, "MachineDeployment"); !seen[name] {
			seen[name] = true
			deployment, err := read(ctx, p.deployments, name)
			if deployment != nil {
				err = checkNotStuck(deployment)
			}
			problems = append(problems, err)
		}
	}
	return errors.Join(problems...)
}

func checkNotStuck(owner *object) error {
	h := handoverOn(owner)
	if h == nil || time.Since(h.Started) < stuckHandover {
		return nil
	}
	return fmt.Errorf("%s is still paused for the adoption of Machine %s; if no group is adopting that, remove the annotations %s and %s",
		nameOf(owner), h.Machine, annotationHandover, annotationPaused)
}
