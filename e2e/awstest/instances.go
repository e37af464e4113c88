package awstest

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/stretchr/testify/assert"
)

const maxUserDataBytes = 16 << 10

// Launch is a call of RunInstances.
type Launch struct {
	// Form has the call's parameters, such as Placement.AvailabilityZone.
	Form url.Values
	// ID is that of its instance, once it has one.
	ID string
	// UserData is what cloud-init would make of the parameter.
	UserData string

	reply reply
}

// Spot reports whether it asks for a Spot instance.
func (l Launch) Spot() bool { return l.Form.Get("InstanceMarketOptions.MarketType") == "spot" }

// additions are what the proxy knows of an instance beside moto.
type additions struct {
	spot        bool
	spotRequest string
	// unlistedFor is how many more reads lack it. It is negative while none has it.
	unlistedFor int
	// reason replaces the code of its StateReason once it is terminated.
	reason  string
	events  []*event
	console string
}

type event struct {
	id, code  string
	notBefore time.Time
	prefix    string
}

func (c *Cloud) additionsOf(id string) *additions {
	if c.instances[id] == nil {
		c.instances[id] = &additions{}
	}
	return c.instances[id]
}

// completeEvents ends those of one code, or with "" all.
func (a *additions) completeEvents(code string) {
	for _, e := range a.events {
		if e.prefix == "" && (code == "" || e.code == code) {
			e.prefix = "[Completed] "
		}
	}
}

// runInstances keeps a client token for each zone, as EC2 does when a launch names one.
func (c *Cloud) runInstances(form url.Values, forward func() reply) reply {
	launch, key := &Launch{Form: form}, form.Get("Placement.AvailabilityZone")+" "+form.Get("ClientToken")
	packed, err := base64.StdEncoding.DecodeString(form.Get("UserData"))
	if err != nil || len(packed) > maxUserDataBytes {
		return refusal("ec2:", "InvalidParameterValue", "User data is limited to 16384 bytes")
	}
	if unpacked, err := gzip.NewReader(bytes.NewReader(packed)); err == nil {
		packed, _ = io.ReadAll(unpacked)
	}
	launch.UserData = string(packed)
	earlier := c.tokens[key]
	switch {
	case form.Get("DryRun") == "true":
		return refusal("ec2:", "DryRunOperation", "It would have succeeded.")
	case earlier != nil && !maps.EqualFunc(earlier.Form, form, slices.Equal):
		return refusal("ec2:", "IdempotentParameterMismatch", "The token was used with other arguments.")
	case earlier != nil && c.Instance(earlier.ID).State.Name == "terminated":
		return refusal("ec2:", "IdempotentInstanceTerminated", "The token's instance is terminated.")
	case earlier != nil:
		return earlier.reply
	case c.soldOut != nil && c.soldOut(*launch) != "":
		return refusal("ec2:", c.soldOut(*launch), "There is none to be had.")
	}
	launch.reply = forward()
	root := parse(launch.reply)
	if root == nil {
		return launch.reply
	}
	launch.ID, c.tokens[key] = root.at("instancesSet", "item", "instanceId").Text, launch
	c.instances[launch.ID] = &additions{spot: launch.Spot(), unlistedFor: c.lag, reason: c.failStart}
	if c.failStart != "" {
		c.terminate(launch.ID)
	} else if c.boot != nil {
		c.boot(*launch)
	}
	return launch.reply
}

func (c *Cloud) terminate(id string) {
	_, err := c.EC2.TerminateInstances(c.t.Context(), &ec2.TerminateInstancesInput{InstanceIds: []string{id}})
	assert.NoError(c.t, err)
}

func (c *Cloud) describeInstances(form url.Values, answer reply) reply {
	root := parse(answer)
	if root == nil {
		return answer
	}
	reservations := root.at("reservationSet")
	reservations.Children = slices.DeleteFunc(reservations.Children, func(reservation *element) bool {
		instance := reservation.at("instancesSet", "item")
		more := c.additionsOf(instance.at("instanceId").Text)
		if form.Get("Filter.1.Name") == "client-token" && instance.at("clientToken").Text != form.Get("Filter.1.Value.1") {
			return true
		}
		if more.reason != "" {
			instance.at("stateReason").Children = []*element{leaf("code", more.reason), leaf("message", more.reason+": as the test has it")}
		}
		if more.spotRequest != "" {
			instance.at("spotInstanceRequestId").Text = more.spotRequest
		}
		unlisted := more.unlistedFor != 0
		if more.unlistedFor > 0 {
			more.unlistedFor--
		}
		return unlisted
	})
	// One id that isn't listed fails the whole read.
	if form.Has(fmt.Sprint("InstanceId.", len(reservations.Children)+1)) {
		return refusal("ec2:", "InvalidInstanceID.NotFound", "The instance does not exist.")
	}
	return asReply(http.StatusOK, root)
}

func (c *Cloud) describeStatus(only string) reply {
	statuses := tag("instanceStatusSet")
	for id, more := range c.instances {
		if only != "" && id != only || only == "" && len(more.events) == 0 {
			continue
		}
		events := tag("eventsSet")
		for _, e := range more.events {
			events.Children = append(events.Children, tag("item",
				leaf("instanceEventId", e.id), leaf("code", e.code), leaf("notBefore", e.notBefore.UTC().Format(time.RFC3339)), leaf("description", e.prefix+"Work on its host")))
		}
		statuses.Children = append(statuses.Children, tag("item", leaf("instanceId", id), events))
	}
	return asReply(http.StatusOK, tag("DescribeInstanceStatusResponse", statuses))
}

func (c *Cloud) console(id string) reply {
	output := base64.StdEncoding.EncodeToString([]byte(c.additionsOf(id).console))
	return asReply(http.StatusOK, tag("GetConsoleOutputResponse", leaf("instanceId", id), leaf("output", output)))
}
