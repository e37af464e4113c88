package nebiustest

import (
	"context"
	"strings"

	"google.golang.org/protobuf/proto"

	computev1 "github.com/drover-project/drover/internal/gen/nebius/compute/v1"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

type listRequest interface {
	GetParentId() string
	GetPageSize() int64
	GetPageToken() string
}

// page takes items in the order of their ids. Its first page is empty, so that a caller has to go by the token.
func page[T proto.Message](request listRequest, all []T, id func(T) string) (items []T, next string, err error) {
	if err := checkParent(request.GetParentId()); err != nil {
		return nil, "", err
	}
	after, isToken := strings.CutPrefix(request.GetPageToken(), "after:")
	switch {
	case request.GetPageSize() < 0 || !isToken && after != "":
		return nil, "", BadRequest("page_token", "or page_size is not valid").ofCall()
	case !isToken:
		return nil, "after:", nil
	}
	for _, item := range all {
		if len(items) == PageSize || len(items) > 0 && int64(len(items)) == request.GetPageSize() {
			return items, "after:" + id(items[len(items)-1]), nil
		}
		if id(item) > after {
			items = append(items, proto.CloneOf(item))
		}
	}
	return items, "", nil
}

type maintenanceService struct{ *Server }

func (s maintenanceService) ListActive(_ context.Context, request *computev1.ListMaintenanceEventsRequest) (*computev1.ListMaintenanceEventsResponse, error) {
	items, next, err := page(request, s.events, (*computev1.MaintenanceEvent).GetId)
	return &computev1.ListMaintenanceEventsResponse{Items: items, NextPageToken: next}, err
}

type imageService struct{}

func (imageService) Get(_ context.Context, request *computev1.GetImageRequest) (*computev1.Image, error) {
	return &computev1.Image{}, checkImage(request.GetId())
}

func (imageService) GetLatestByFamily(_ context.Context, request *computev1.GetImageLatestByFamilyRequest) (*computev1.Image, error) {
	return &computev1.Image{}, checkFamily(request.GetParentId(), request.GetImageFamily())
}

type platformService struct{}

func (platformService) GetByName(_ context.Context, request *v1.GetByNameRequest) (*computev1.Platform, error) {
	if request.GetName() != Platform && request.GetName() != OtherPlatform {
		return nil, NotFound(request.GetName()).ofCall()
	}
	spec := &computev1.PlatformSpec{}
	for _, name := range Presets {
		spec.Presets = append(spec.Presets, &computev1.Preset{Name: name})
	}
	return &computev1.Platform{Spec: spec}, checkParent(request.GetParentId())
}
