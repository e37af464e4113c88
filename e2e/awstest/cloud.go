// Package awstest is a stand-in for one AWS account: moto, behind a proxy that adds what moto lacks. That is client tokens,
// faults, shortages, late listing, Spot interruptions, scheduled events, images, the console and prices. The proxy also
// refuses each action that the shipped IAM policy lacks.
package awstest

import (
	"context"
	"crypto/rand"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	awssdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/sqs"
	"github.com/aws/smithy-go/middleware"
	smithyhttp "github.com/aws/smithy-go/transport/http"
	"github.com/stretchr/testify/require"

	"github.com/drover-project/drover/e2e/testbed"
	configv1 "github.com/drover-project/drover/internal/gen/config/v1"
	"github.com/drover-project/drover/internal/providers/aws"
)

const (
	Region = "eu-west-1"
	ZoneA  = Region + "a"
	ZoneB  = Region + "b"

	accountHeader = "X-Moto-Account-Id"
)

type server struct{ url, configFile string }

// moto is shared, since it takes seconds to start. Each Cloud is an account of its own there.
var moto = testbed.Shared(func(t testing.TB) server {
	address := testbed.FreeAddress(t)
	host, port, err := net.SplitHostPort(address)
	require.NoError(t, err)
	cmd := exec.Command(testbed.Tool(t, "moto_server"), "-H", host, "-p", port)
	cmd.Env = append(cmd.Environ(), "MOTO_EC2_LOAD_DEFAULT_AMIS=false")
	process := testbed.Start(t, "moto", cmd)
	testbed.Await(t, "moto", func(context.Context) error {
		conn, err := net.Dial("tcp", address)
		if err != nil {
			return err
		}
		return conn.Close()
	}, process)
	s := server{"http://" + address, filepath.Join(t.TempDir(), "config")}
	require.NoError(t, os.WriteFile(s.configFile, nil, 0o600))
	require.NoError(t, os.Setenv("AWS_CONFIG_FILE", s.configFile)) //nolint:usetesting // t.Setenv is not for parallel tests.
	return s
})

var (
	accounts atomic.Int64
	// motoLock lets one request at a time into moto's EC2, which has no locks of its own.
	motoLock sync.Mutex
)

// Cloud is one account.
type Cloud struct {
	// Settings reach it, through a profile that signs in with a web identity token and has no key.
	Settings *configv1.AwsProvider
	// EC2 goes to moto directly, as the account's owner.
	EC2 *ec2.Client

	t             testing.TB
	moto, account string
	queue         *sqs.Client
	allowed       map[string]bool
	boot          func(Launch)

	// mu guards the rest. It is held for the whole of each call to EC2.
	mu        sync.Mutex
	calls     map[string]int
	faults    map[string][]Fault
	soldOut   func(Launch) string
	failStart string
	downZone  string
	lag       int
	tokens    map[string]*Launch
	instances map[string]*additions
}

// Start returns an account with a subnet in each of two zones, a security group and a queue. Boot, if set, hears of each
// launch that makes a running instance.
func Start(t testing.TB, boot func(Launch)) *Cloud {
	t.Helper()
	shared := moto(t)
	c := &Cloud{
		t: t, moto: shared.url, account: fmt.Sprint(100000000000 + accounts.Add(1)), allowed: AllowedActions(t), boot: boot,
		calls: map[string]int{}, faults: map[string][]Fault{}, tokens: map[string]*Launch{}, instances: map[string]*additions{},
	}
	owner := awssdk.Config{
		Region: Region, BaseEndpoint: &c.moto, Credentials: credentials.NewStaticCredentialsProvider("fake", "fake", ""),
		APIOptions: []func(*middleware.Stack) error{smithyhttp.SetHeaderValue(accountHeader, c.account)},
	}
	c.EC2, c.queue = ec2.NewFromConfig(owner, func(o *ec2.Options) { o.HTTPClient = oneAtATime{} }), sqs.NewFromConfig(owner)
	proxy := httptest.NewServer(http.HandlerFunc(c.serve))
	t.Cleanup(func() {
		proxy.CloseClientConnections()
		proxy.Close()
	})
	c.Settings = &configv1.AwsProvider{Region: Region, MetadataHopLimit: aws.Defaults.GetAws().GetMetadataHopLimit(), Profile: c.addProfile(shared.configFile, proxy.URL)}
	c.addNetwork()
	made, err := c.queue.CreateQueue(t.Context(), &sqs.CreateQueueInput{QueueName: new("drover")})
	require.NoError(t, err)
	c.Settings.QueueUrl = *made.QueueUrl
	return c
}

type oneAtATime struct{}

func (oneAtATime) Do(request *http.Request) (*http.Response, error) {
	motoLock.Lock()
	defer motoLock.Unlock()
	return http.DefaultClient.Do(request)
}

func (c *Cloud) addProfile(configFile, endpoint string) string {
	name, token := strings.ToLower(rand.Text()), filepath.Join(c.t.TempDir(), "token")
	require.NoError(c.t, os.WriteFile(token, []byte("a token of the provisioner's service account"), 0o600))
	file, err := os.OpenFile(configFile, os.O_APPEND|os.O_WRONLY, 0)
	require.NoError(c.t, err)
	defer file.Close()
	// The SDK gets its credentials before it reads the profile's endpoint_url, so STS needs one of its own.
	_, err = fmt.Fprintf(file, `[profile %[1]s]
endpoint_url = %[2]s
services = %[1]s
role_arn = arn:aws:iam::%[3]s:role/drover
web_identity_token_file = %[4]s
[services %[1]s]
sts =
  endpoint_url = %[2]s
`, name, endpoint, c.account, token)
	require.NoError(c.t, err)
	return name
}

// AddInstanceProfile returns the ARN of a new one.
func (c *Cloud) AddInstanceProfile(name string) string {
	request := httptest.NewRequestWithContext(c.t.Context(), http.MethodPost, "/", nil)
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	request.Header.Set("Authorization", signatureFor("iam"))
	answer := c.forward(request, []byte("Action=CreateInstanceProfile&InstanceProfileName="+name))
	require.Equal(c.t, http.StatusOK, answer.status, "%s", answer.body)
	return "arn:aws:iam::" + c.account + ":instance-profile/" + name
}

// signatureFor is enough of one for moto, which finds the service by it.
func signatureFor(service string) string {
	return "AWS4-HMAC-SHA256 Credential=fake/20260101/" + Region + "/" + service + "/aws4_request"
}

func (c *Cloud) addNetwork() {
	ctx := c.t.Context()
	vpc, err := c.EC2.CreateVpc(ctx, &ec2.CreateVpcInput{CidrBlock: new("10.1.0.0/16")})
	require.NoError(c.t, err)
	for i, zone := range []string{ZoneA, ZoneB} {
		made, err := c.EC2.CreateSubnet(ctx, &ec2.CreateSubnetInput{VpcId: vpc.Vpc.VpcId, AvailabilityZone: &zone, CidrBlock: new(fmt.Sprintf("10.1.%d.0/24", i))})
		require.NoError(c.t, err)
		c.Settings.Subnets = append(c.Settings.Subnets, &configv1.AwsSubnet{Zone: zone, Id: *made.Subnet.SubnetId})
	}
	group, err := c.EC2.CreateSecurityGroup(ctx, &ec2.CreateSecurityGroupInput{GroupName: new("nodes"), Description: new("nodes"), VpcId: vpc.Vpc.VpcId})
	require.NoError(c.t, err)
	c.Settings.SecurityGroups = []string{*group.GroupId}
}
