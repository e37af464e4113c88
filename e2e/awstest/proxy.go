package awstest

import (
	"bytes"
	"cmp"
	"context"
	"encoding/xml"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
)

type reply struct {
	status int
	header http.Header
	body   []byte
}

// Fault is what happens to one call.
type Fault struct {
	// Code is the error that the call gets in place of its effect, such as RequestLimitExceeded.
	Code, Message string
	// LoseReply cuts the connection once the call has had its effect.
	LoseReply bool
	// Zone keeps the fault for a launch in that zone. Without it, launches that are sent together race for the fault.
	Zone string
}

func (c *Cloud) serve(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	form, _ := url.ParseQuery(string(body))
	action := "ec2:" + form.Get("Action")
	if service, name, isJSON := strings.Cut(r.Header.Get("X-Amz-Target"), "."); isJSON {
		action = map[string]string{"AmazonSQS": "sqs:", "AWSPriceListService": "pricing:"}[service] + name
	}
	forward := func() reply { return c.forward(r, body) }
	if form.Get("Filter.1.Name") == "client-token" {
		// moto fails on this filter.
		body = []byte("Action=DescribeInstances")
	}
	var answer reply
	fault := c.nextFault(action, form.Get("Placement.AvailabilityZone"))
	switch {
	case action == "ec2:AssumeRoleWithWebIdentity":
		r.Header.Set("Authorization", signatureFor("sts"))
		answer = forward()
	case !c.allowed[action]:
		c.t.Errorf("the IAM policy lacks %s", action)
		answer = refusal(action, "UnauthorizedOperation", "")
	case fault.Code != "":
		answer = refusal(action, fault.Code, fault.Message)
	case action == "pricing:GetProducts":
		answer = products(body)
	case strings.HasPrefix(action, "sqs:"):
		answer = forward()
	default:
		answer = c.serveEC2(form, forward)
	}
	if fault.LoseReply {
		panic(http.ErrAbortHandler)
	}
	w.Header().Set("Content-Type", cmp.Or(answer.header.Get("Content-Type"), "text/xml"))
	w.WriteHeader(answer.status)
	_, _ = w.Write(answer.body)
}

func (c *Cloud) nextFault(action, zone string) (fault Fault) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.calls[action]++
	faults := c.faults[action]
	if i := slices.IndexFunc(faults, func(f Fault) bool { return f.Zone == "" || f.Zone == zone }); i >= 0 {
		fault = faults[i]
		c.faults[action] = slices.Delete(faults, i, i+1)
	}
	return fault
}

func (c *Cloud) serveEC2(form url.Values, forward func() reply) reply {
	c.mu.Lock()
	defer c.mu.Unlock()
	if id := form.Get("InstanceId.1"); c.downZone != "" && strings.HasPrefix(form.Get("Action"), "DescribeInstance") && form.Get("Action") != "DescribeInstanceTypes" &&
		(id == "" || *c.Instance(id).Placement.AvailabilityZone == c.downZone) {
		return refusal("ec2:", "Unavailable", "A zone is down.")
	}
	switch id := form.Get("InstanceId.1"); form.Get("Action") {
	case "RunInstances":
		return c.runInstances(form, forward)
	case "DescribeInstances":
		return c.describeInstances(form, forward())
	case "DescribeInstanceStatus":
		return c.describeStatus(id)
	case "DescribeImages":
		return describeImage(form.Get("ImageId.1"))
	case "DescribeSpotPriceHistory":
		return spotPrices(form.Get("NextToken"))
	case "GetConsoleOutput":
		return c.console(form.Get("InstanceId"))
	case "StopInstances":
		if c.additionsOf(id).spot {
			return refusal("ec2:", "UnsupportedOperation", "A one-time Spot instance can't be stopped.")
		}
		c.additionsOf(id).completeEvents("")
	case "RebootInstances":
		c.additionsOf(id).completeEvents("instance-reboot")
	}
	return forward()
}

func (c *Cloud) forward(r *http.Request, body []byte) reply {
	request, err := http.NewRequestWithContext(r.Context(), r.Method, c.moto+r.URL.RequestURI(), bytes.NewReader(body))
	if err != nil {
		return refusal("ec2:", "InternalError", err.Error())
	}
	request.Header = r.Header.Clone()
	request.Header.Set(accountHeader, c.account)
	request.Header.Del("Accept-Encoding")
	send := http.DefaultClient.Do
	if r.Header.Get("X-Amz-Target") == "" {
		// A launch goes through although its caller has given up.
		request, send = request.WithContext(context.WithoutCancel(r.Context())), oneAtATime{}.Do
	}
	response, err := send(request)
	if err != nil {
		return refusal("ec2:", "InternalError", err.Error())
	}
	defer response.Body.Close()
	text, _ := io.ReadAll(response.Body)
	return reply{response.StatusCode, response.Header, text}
}

// refusal has the status that EC2 gives to the code. A shortage is among the faults of the server.
func refusal(action, code, message string) reply {
	status := http.StatusBadRequest
	switch {
	case code == "RequestLimitExceeded", code == "Unavailable":
		status = http.StatusServiceUnavailable
	case code == "InternalError", strings.HasPrefix(code, "Insufficient") && strings.HasSuffix(code, "Capacity"):
		status = http.StatusInternalServerError
	case code == "UnauthorizedOperation":
		status = http.StatusForbidden
	case code == "DryRunOperation":
		status = http.StatusPreconditionFailed
	}
	if !strings.HasPrefix(action, "ec2:") {
		return reply{status, jsonHeader, fmt.Appendf(nil, `{"__type": %q, "message": %q}`, code, message)}
	}
	return asReply(status, tag("Response", tag("Errors", tag("Error", leaf("Code", code), leaf("Message", message)))))
}

var jsonHeader = http.Header{"Content-Type": {"application/x-amz-json-1.1"}}

// element is a part of an XML reply.
type element struct {
	XMLName  xml.Name
	Text     string     `xml:",chardata"`
	Children []*element `xml:",any"`
}

func tag(name string, children ...*element) *element {
	return &element{XMLName: xml.Name{Local: name}, Children: children}
}

func leaf(name string, value any) *element {
	return &element{XMLName: xml.Name{Local: name}, Text: fmt.Sprint(value)}
}

// at returns the first descendant along the path, and adds what is missing of it.
func (e *element) at(path ...string) *element {
	for _, name := range path {
		i := slices.IndexFunc(e.Children, func(child *element) bool { return child.XMLName.Local == name })
		if i < 0 {
			i, e.Children = len(e.Children), append(e.Children, tag(name))
		}
		e = e.Children[i]
	}
	return e
}

func asReply(status int, root *element) reply {
	body, _ := xml.Marshal(root)
	return reply{status: status, body: body}
}

// parse returns nil for an error.
func parse(answer reply) *element {
	root := &element{}
	if answer.status != http.StatusOK || xml.Unmarshal(answer.body, root) != nil {
		return nil
	}
	return root
}
