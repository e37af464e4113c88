package nebiustest

import (
	"context"
	"strings"

	"google.golang.org/protobuf/proto"

	computev1 "github.com/nebius/gosdk/proto/nebius/compute/v1"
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
