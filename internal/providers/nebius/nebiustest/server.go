// Package nebiustest is a server on loopback that fakes one project of Nebius Compute, and checks its callers against the
// published contract. It shares only the SDK's messages with the provider, and speaks gRPC through another library.
package nebiustest

import (
	"context"
	"crypto/rsa"
	"crypto/x509"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"connectrpc.com/connect"
	billing "github.com/nebius/gosdk/proto/nebius/billing/v1alpha1"
	iamv1 "github.com/nebius/gosdk/proto/nebius/iam/v1"
	"google.golang.org/protobuf/proto"

	commonv1 "github.com/nebius/gosdk/proto/nebius/common/v1"
	computev1 "github.com/nebius/gosdk/proto/nebius/compute/v1"
)

// The resources that the project starts with.
const (
	Project  = "project-test"
	Subnet   = "vpcsubnet-test"
	Platform = "cpu-d3"
	Image    = "computeimage-test"
	// OtherPlatform has the same presets as Platform, and boots only OtherImage.
	OtherPlatform, OtherImage = "cpu-e2", "computeimage-other"
	// Family is public, and Project has one of the same name.
	Family = "kube-node"
	// PageSize is the most that a page holds, whatever the caller asks for.
	PageSize = 2
)

// Presets are those of Platform.
var Presets = []string{"4vcpu-16gb", "8vcpu-32gb"}

// Options are optional.
type Options struct {
	// TLS has the server use a certificate of its own making.
	TLS bool
	// Created may change each new instance.
	Created func(*computev1.Instance)
	// Boot is called whenever an instance starts to run. It must not call the server.
	Boot func(*computev1.Instance)
}

// Server is safe for concurrent use.
type Server struct {
	// URL is the endpoint of every service, the metadata service too. TokenURL exchanges tokens over HTTP.
	URL, TokenURL string
	// Certificate is nil without TLS.
	Certificate *x509.Certificate

	options Options

	mu     sync.Mutex
	ahead  time.Duration
	serial int
	calls  []Call
	faults map[string][]Fault
	// fault is the one injected into the current call.
	fault Fault

	keys       map[string]*rsa.PublicKey
	tokens     map[string]time.Time
	loginsDown bool
	// federated is the one token that Account's federated credentials trust.
	federated string
	// statedLife is what a grant says of its token's life.
	statedLife time.Duration
	// cost, if set, is the calculator's every answer.
	cost *string

	instances []*computev1.Instance
	// disks are those that outlive any instance, by id.
	disks []string
	// listed is what List shows while it lags, or nil.
	listed     []*computev1.Instance
	quota      int
	soldOut    func(*computev1.InstanceSpec) bool
	events     []*computev1.MaintenanceEvent
	operations []*operation
	byKey      map[string]*operation
	held       bool
}

// Call is a request that the server has received. Any request for a token has the method "Exchange".
type Call struct {
	// Method lacks its package, as in "InstanceService/Create".
	Method string
	Key    string
	// Code is 0 for one that succeeded.
	Code connect.Code
}

// Start returns a server that lasts as long as the test.
func Start(t testing.TB, options Options) *Server {
	s := &Server{
		options: options, quota: -1, faults: map[string][]Fault{}, byKey: map[string]*operation{},
		keys: map[string]*rsa.PublicKey{}, tokens: map[string]time.Time{}, statedLife: TokenLife,
	}
	mux := http.NewServeMux()
	mux.HandleFunc("POST /oauth2/token/exchange", s.exchangeOverHTTP)
	mux.HandleFunc("GET /v1/iam/sa/token", s.instanceToken)
	mux.Handle(iamv1.TokenExchangeService_Exchange_FullMethodName, connect.NewUnaryHandlerSimple(iamv1.TokenExchangeService_Exchange_FullMethodName, s.exchange))
	instances := instanceService{s}
	route(s, mux, computev1.InstanceService_Get_FullMethodName, instances.Get)
	route(s, mux, computev1.InstanceService_GetByName_FullMethodName, instances.GetByName)
	route(s, mux, computev1.InstanceService_List_FullMethodName, instances.List)
	route(s, mux, computev1.InstanceService_Create_FullMethodName, instances.Create)
	route(s, mux, computev1.InstanceService_Update_FullMethodName, instances.Update)
	route(s, mux, computev1.InstanceService_Delete_FullMethodName, instances.Delete)
	route(s, mux, computev1.InstanceService_Start_FullMethodName, instances.Start)
	route(s, mux, computev1.InstanceService_Stop_FullMethodName, instances.Stop)
	route(s, mux, computev1.DiskService_Delete_FullMethodName, diskService{s}.Delete)
	route(s, mux, computev1.MaintenanceService_ListActive_FullMethodName, maintenanceService{s}.ListActive)
	route(s, mux, computev1.ImageService_Get_FullMethodName, getImage)
	route(s, mux, computev1.ImageService_GetLatestByFamily_FullMethodName, getLatestImage)
	route(s, mux, computev1.PlatformService_List_FullMethodName, listPlatforms)
	route(s, mux, commonv1.OperationService_Get_FullMethodName, operationService{s}.Get)
	route(s, mux, billing.CalculatorService_Estimate_FullMethodName, s.estimate)

	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if strings.HasPrefix(r.URL.Path, "/nebius.") && (r.ProtoMajor != 2 || !grpcContent.MatchString(r.Header.Get("Content-Type"))) {
			http.Error(w, "only gRPC over HTTP/2", http.StatusUnsupportedMediaType)
			return
		}
		mux.ServeHTTP(w, r)
	}))
	if options.TLS {
		server.EnableHTTP2 = true
		server.StartTLS()
	} else {
		server.Config.Protocols = &http.Protocols{}
		server.Config.Protocols.SetHTTP1(true)
		server.Config.Protocols.SetUnencryptedHTTP2(true)
		server.Start()
	}
	t.Cleanup(server.Close)
	s.URL, s.TokenURL, s.Certificate = server.URL, server.URL+"/oauth2/token/exchange", server.Certificate()
	return s
}

func route[Request, Response any](s *Server, mux *http.ServeMux, path string, handle func(context.Context, *Request) (*Response, error)) {
	mux.Handle(path, connect.NewUnaryHandlerSimple(path, handle, connect.WithInterceptors(connect.UnaryInterceptorFunc(s.gate))))
}

var (
	grpcContent    = regexp.MustCompile(`^application/grpc(\+proto)?$`)
	idempotencyKey = regexp.MustCompile(`^[A-Za-z0-9-]{16,}$`)
	changes        = regexp.MustCompile(`^(Instance|Disk)Service/(Create|Update|Delete|Start|Stop)$`)
)

// gate serves one call at a time, so the handlers need no lock.
func (s *Server) gate(handle connect.UnaryFunc) connect.UnaryFunc {
	return func(ctx context.Context, request connect.AnyRequest) (connect.AnyResponse, error) {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.progress()
		path := request.Spec().Procedure
		method := path[strings.LastIndexByte(path, '.')+1:]
		call := Call{Method: method, Key: request.Header().Get("X-Idempotency-Key")}
		s.fault = Fault{}
		response, err := s.serve(ctx, call, request, handle)
		if err != nil {
			call.Code = connect.CodeOf(err)
		}
		s.calls = append(s.calls, call)
		if s.fault.LoseReply {
			panic(http.ErrAbortHandler)
		}
		return response, err
	}
}

func (s *Server) serve(ctx context.Context, call Call, request connect.AnyRequest, handle connect.UnaryFunc) (connect.AnyResponse, error) {
	token, isBearer := strings.CutPrefix(request.Header().Get("Authorization"), "Bearer ")
	if !isBearer || !s.now().Before(s.tokens[token]) {
		return nil, (&Error{Code: connect.CodeUnauthenticated, Message: "the token " + token + " is unknown or has expired"}).ofCall()
	}
	if queue := s.faults[call.Method]; len(queue) > 0 {
		s.fault, s.faults[call.Method] = queue[0], queue[1:]
	}
	if s.fault.Refuse != nil {
		return nil, s.fault.Refuse.ofCall()
	}
	if !changes.MatchString(call.Method) {
		return handle(ctx, request)
	}
	if !idempotencyKey.MatchString(call.Key) {
		return nil, BadRequest("X-Idempotency-Key", "is missing, too short, or not alphanumeric").ofCall()
	}
	if first := s.byKey[call.Key]; first != nil {
		return connect.NewResponse[commonv1.Operation](proto.CloneOf(first.Operation)), nil
	}
	response, err := handle(ctx, request)
	if err == nil {
		s.byKey[call.Key] = s.operations[len(s.operations)-1]
	}
	return response, err
}

func (s *Server) now() time.Time { return time.Now().Add(s.ahead) }
