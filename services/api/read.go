package api

import (
	"context"
	"log/slog"
	"slices"
	"strconv"
	"time"

	"connectrpc.com/connect"
	"google.golang.org/protobuf/proto"

	"github.com/drover-project/drover/internal/engine/view"
	"github.com/drover-project/drover/internal/explain/cost"
	"github.com/drover-project/drover/internal/group"
	"github.com/drover-project/drover/internal/rules/admission"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

const (
	// statusSourceHeader says where a read's counts came from: "store", or "log" if any came from the api's own fold.
	statusSourceHeader = "Drover-Status-Source"
	statusTimeout      = 250 * time.Millisecond
	// assumedUserDataBytes estimates the size of user data before it is read.
	assumedUserDataBytes = 32 << 10
)

func (s *server) Get(ctx context.Context, request *v1.GetNodeGroupRequest) (*v1.NodeGroup, error) {
	entry, err := s.byID(ctx, request.GetId())
	if err != nil {
		return nil, err
	}
	if text := request.GetResourceVersion(); text != "" {
		wanted, err := strconv.ParseInt(text, 10, 64)
		if err != nil {
			return nil, errorf(connect.CodeInvalidArgument, "resource_version %.40q is not a number", text)
		}
		if at := entry.Group.ResourceVersion; at < wanted {
			return nil, errorf(connect.CodeFailedPrecondition, "%s is at resource version %d, and has not reached %d", entry.Group.Name, at, wanted)
		}
	}
	return s.read(ctx, entry)[0], nil
}

func (s *server) GetByName(ctx context.Context, request *v1.GetByNameRequest) (*v1.NodeGroup, error) {
	entry, err := s.byName(ctx, request.GetParentId(), request.GetName(), false)
	if err != nil {
		return nil, err
	}
	return s.read(ctx, entry)[0], nil
}

func (s *server) List(ctx context.Context, request *v1.ListNodeGroupsRequest) (*v1.ListNodeGroupsResponse, error) {
	cluster, err := s.cluster(ctx, request.GetParentId())
	if err != nil {
		return nil, err
	}
	name := func(entry *view.Entry) string { return entry.Group.Name }
	entries, next, err := page(sortedByName(s.live(cluster.Config.GetName())), request, name, func(entry *view.Entry, last string) bool { return name(entry) > last })
	if err != nil {
		return nil, err
	}
	size := 0
	for _, entry := range entries {
		size += proto.Size(entry.Resource())
		if showsUserData(ctx, entry.Group) {
			size += assumedUserDataBytes
		}
	}
	if err := reservationOf(ctx).acquire(ctx, size); err != nil {
		return nil, err
	}
	groups := s.read(ctx, entries...)
	if len(groups) < len(entries) {
		next = tokenAfter(name(entries[len(groups)-1]))
	}
	return &v1.ListNodeGroupsResponse{Items: groups, NextPageToken: next}, nil
}

// read returns the groups with counts from the status store, or from the log if the store is down or out of date. It stops
// after the group that fills a page.
func (s *server) read(ctx context.Context, entries ...*view.Entry) []*v1.NodeGroup {
	ids := make([]string, len(entries))
	for i, entry := range entries {
		ids[i] = entry.ID
	}
	limited, cancel := context.WithTimeout(ctx, statusTimeout)
	defer cancel()
	records, err := s.Status.Get(limited, ids...)
	if err != nil && ctx.Err() == nil {
		s.statusErrorLog.Do(func() { slog.WarnContext(ctx, "answering without the status store", "error", err) })
	}

	var groups []*v1.NodeGroup
	source, size := "store", 0
	for _, entry := range entries {
		g := s.resourceOf(entry)
		if record := records[entry.ID]; record.Version == entry.Group.Version {
			record.Fill(g.GetStatus())
		} else {
			source = "log"
		}
		s.revealUserData(ctx, entry.Group, g.GetSpec())
		groups = append(groups, g)
		if size += proto.Size(g); size >= maxPageBytes {
			break
		}
	}
	if call, ok := connect.CallInfoForHandlerContext(ctx); ok {
		call.ResponseHeader().Set(statusSourceHeader, source)
	}
	return groups
}

// resourceOf returns a copy of the group without its user data, and with what the log doesn't have: its cost, its
// requested share and some waits.
func (s *server) resourceOf(entry *view.Entry) *v1.NodeGroup {
	resource := proto.CloneOf(entry.Resource())
	admission.RedactUserData(resource.GetSpec().GetTemplate())
	resource.Status.Cost, resource.Status.Requested = cost.Priced(cost.Of(entry.Group), s.pricesOf(entry)), s.Usages.ShareOf(entry.Group)
	resource.Status.WaitingFor = s.Troubles.AddTo(resource.GetStatus().GetWaitingFor(), entry.Group)
	if entry.Broken != nil {
		wait := group.StoppedWait(entry.Broken).Proto()
		resource.Status.WaitingFor = slices.Insert(resource.Status.WaitingFor, 0, wait)
	}
	return resource
}

func (s *server) pricesOf(entry *view.Entry) *v1.Catalog {
	return s.Catalogs.Of(s.Clusters[entry.Cluster].Config).Prices
}

func (s *server) GetCatalog(ctx context.Context, request *v1.GetCatalogRequest) (*v1.Catalog, error) {
	cluster, err := s.cluster(ctx, request.GetParentId())
	if err != nil {
		return nil, err
	}
	offer := s.Catalogs.Of(cluster.Config)
	return offer.Catalog, offer.Unlisted
}

func (s *server) GetServerInfo(ctx context.Context, _ *v1.GetServerInfoRequest) (*v1.ServerInfo, error) {
	caller := callerOf(ctx)
	info := &v1.ServerInfo{Version: s.Version, Clusters: s.clusterNames(ctx), Caller: caller.Name, Role: v1.ServerInfo_Role(caller.Role)}
	info.Namespaces = map[string]string{}
	for _, name := range info.GetClusters() {
		info.Namespaces[name] = s.Clusters[name].Config.GetNamespace()
	}
	if name := s.Config.GetDefaultCluster(); caller.MayUse(name) {
		info.DefaultCluster = name
	}
	return info, nil
}
