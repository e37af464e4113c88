package api

import (
	"context"
	"net/http"
	"strings"
	"sync"

	"connectrpc.com/connect"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/descriptorpb"

	v1 "github.com/drover-project/drover/pkg/api/v1"
)

// The names under which the Nebius SDKs call two of our services.
const (
	nebiusNodeGroups = "nebius.mk8s.v1.NodeGroupService"
	nebiusOperations = "nebius.common.v1.OperationService"
)

// handleNebius serves the methods of nebiusFiles.
func (s *server) handleNebius(mux *http.ServeMux, options connect.HandlerOption) {
	handle(mux, nebiusNodeGroups, "Get", s.Get, options)
	handle(mux, nebiusNodeGroups, "GetByName", s.GetByName, options)
	handle(mux, nebiusNodeGroups, "List", s.List, options)
	handle(mux, nebiusNodeGroups, "Create", s.Create, options)
	handle(mux, nebiusNodeGroups, "Update", s.updateForNebius, options)
	handle(mux, nebiusNodeGroups, "Delete", s.Delete, options)
	handle(mux, nebiusNodeGroups, "Upgrade", s.Upgrade, options)
	handle(mux, nebiusNodeGroups, "GetCompatibilityMatrix", s.GetCompatibilityMatrix, options)
	handle(mux, nebiusOperations, "Get", operationServer{s}.Get, options)
	handle(mux, nebiusOperations, "List", operationServer{s}.List, options)
}

func handle[Request, Response any](mux *http.ServeMux, service, method string, serve func(context.Context, *Request) (*Response, error), options connect.HandlerOption) {
	path := "/" + service + "/" + method
	descriptor := methodAt(path)
	mux.Handle(path, connect.NewUnaryHandlerSimple(path, serve,
		connect.WithSchema(descriptor), connect.WithIdempotency(connect.IdempotencyLevel(idempotencyOf(descriptor))), options))
}

// nebiusFiles describes the two services with our messages. They can't be generated code, which would register them
// globally, because the nebius provider's SDK registers its own under the same names.
var nebiusFiles = sync.OnceValue(func() *protoregistry.Files {
	files := &protoregistry.Files{}
	for _, file := range []*descriptorpb.FileDescriptorProto{
		alias("nebius/mk8s/v1/node_group_service.proto", nebiusNodeGroups, v1.File_drover_v1_node_group_service_proto,
			"Get", "GetByName", "List", "Create", "Update", "Delete", "Upgrade", "GetCompatibilityMatrix"),
		alias("nebius/common/v1/operation_service.proto", nebiusOperations, v1.File_drover_v1_operation_proto, "Get", "List"),
	} {
		built, err := protodesc.NewFile(file, protoregistry.GlobalFiles)
		if err == nil {
			err = files.RegisterFile(built)
		}
		if err != nil {
			panic(err)
		}
	}
	return files
})

// alias returns a file that has some methods of one of our services, in another package.
func alias(path string, service protoreflect.FullName, ours protoreflect.FileDescriptor, methods ...protoreflect.Name) *descriptorpb.FileDescriptorProto {
	copied := &descriptorpb.ServiceDescriptorProto{Name: new(string(service.Name()))}
	for _, name := range methods {
		copied.Method = append(copied.Method, protodesc.ToMethodDescriptorProto(ours.Services().ByName(service.Name()).Methods().ByName(name)))
	}
	imports := []string{ours.Path()}
	for i := range ours.Imports().Len() {
		imports = append(imports, ours.Imports().Get(i).Path())
	}
	return &descriptorpb.FileDescriptorProto{
		Name: &path, Package: new(string(service.Parent())), Syntax: new("proto3"), Dependency: imports,
		Service: []*descriptorpb.ServiceDescriptorProto{copied},
	}
}

// servedSchema finds descriptors as the api serves them, and so none of the Nebius SDK's.
type servedSchema struct{}

func (servedSchema) FindFileByPath(path string) (protoreflect.FileDescriptor, error) {
	if strings.HasPrefix(path, "nebius/") {
		return nebiusFiles().FindFileByPath(path)
	}
	return protoregistry.GlobalFiles.FindFileByPath(path)
}

func (servedSchema) FindDescriptorByName(name protoreflect.FullName) (protoreflect.Descriptor, error) {
	if strings.HasPrefix(string(name), "nebius.") {
		return nebiusFiles().FindDescriptorByName(name)
	}
	return protoregistry.GlobalFiles.FindDescriptorByName(name)
}
