package provider

import (
	"context"
	"errors"

	droverv1 "github.com/drover-project/drover/pkg/api/v1"
)

// ErrNoPrices means that a Listing is whole, but for prices that could not be read. Drover keeps those that it had.
var ErrNoPrices = errors.New("some prices can't be read")

// Cataloger is a Provider that can list the machines that it offers, so that users name only their images.
type Cataloger interface {
	// Catalog lists the platforms, and looks up the images with these ids. An image that doesn't exist is no error.
	Catalog(ctx context.Context, imageIDs []string) (Listing, error)
}

// Listing is what a provider offers.
type Listing struct {
	// Platforms have their presets, each with its GPUs and architecture, and with its prices where the provider tells them.
	// The presets of one platform have one architecture.
	Platforms []*droverv1.Platform
	// Images has each image that exists, by its id.
	Images map[string]ListedImage
}

// ListedImage says which platforms can boot an image.
type ListedImage struct {
	// Architecture is a value of kubernetes.io/arch.
	Architecture string
	// Unsupported names the platforms of that architecture which can't boot it.
	Unsupported []string
}
