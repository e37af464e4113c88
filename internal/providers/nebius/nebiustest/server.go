// Package nebiustest is a server on loopback that fakes one project of Nebius Compute, and checks its callers against the
// published contract. It shares only the generated messages with the provider.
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
	"google.golang.org/protobuf/proto"

	"github.com/drover-project/drover/internal/gen/nebius/common/v1/commonv1connect"
	computev1 "github.com/drover-project/drover/internal/gen/nebius/compute/v1"
	"github.com/drover-project/drover/internal/gen/nebius/compute/v1/computev1connect"
	v1 "github.com/drover-project/drover/pkg/api/v1"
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
	// Boot is called whenever an instance starts to run. It must not call the server.
	Boot func(*computev1.Instance)
}

// Server is safe for concurrent use.
type Server struct {
	// URL is the endpoint of the API, and TokenURL that of the exchange.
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

// Call is a request that the server has received. A token exchange has the method "Exchange".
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
		keys: map[string]*rsa.PublicKey{}, tokens: map[string]time.Time{},
	}
	gate := connect.WithInterceptors(connect.UnaryInterceptorFunc(s.gate))
	mux := http.NewServeMux()
	mux.HandleFunc("POST /oauth2/token/exchange", s.exchange)
	mux.Handle(computev1connect.NewInstanceServiceHandler(instanceService{s}, gate))
	mux.Handle(computev1connect.NewDiskServiceHandler(diskService{s}, gate))
	mux.Handle(computev1connect.NewMaintenanceServiceHandler(maintenanceService{s}, gate))
	mux.Handle(computev1connect.NewImageServiceHandler(imageService{}, gate))
	mux.Handle(computev1connect.NewPlatformServiceHandler(platformService{}, gate))
	mux.Handle(commonv1connect.NewOperationServiceHandler(operationService{s: s}, gate))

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
		_, method, _ := strings.Cut(request.Spec().Procedure, ".v1.")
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
	if !changes.MatchString(call.Method) || call.Key == "" {
		return handle(ctx, request)
	}
	if !idempotencyKey.MatchString(call.Key) {
		return nil, BadRequest("X-Idempotency-Key", "is too short, or not alphanumeric").ofCall()
	}
	if first := s.byKey[call.Key]; first != nil {
		return connect.NewResponse[v1.Operation](proto.CloneOf(first.Operation)), nil
	}
	response, err := handle(ctx, request)
	if err == nil {
		s.byKey[call.Key] = s.operations[len(s.operations)-1]
	}
	return response, err
}

func (s *Server) now() time.Time { return time.Now().Add(s.ahead) }
