package clusterapi

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"
)

// slowProvisioning is when the reason that a Machine waits becomes news, even if it doesn't sound like a failure.
const slowProvisioning = 5 * time.Minute

var (
	// The contract v1beta2 has no severities and no terminal failures, so only a condition's reason tells a fault from progress.
	faultReason   = regexp.MustCompile(`Fail|Error|Invalid|NotFound|Exceeded|Insufficient|Unauthorized`)
	negatedReason = regexp.MustCompile(`^Not?(Fail|Error)`)
	// quotedUserData matches how every document of provider.Request.CloudInit starts, as it is and in base64.
	quotedUserData = regexp.MustCompile(`multipart/mixed|Q29udGVudC1UeXBlOiBtdWx0aXBhcnQv`)
)

// JoinFailure implements provider.JoinWatcher. It tells why the infrastructure isn't there, and can't see into the machine.
func (p *Provider) JoinFailure(ctx context.Context, name string) (string, error) {
	cluster, machine, err := p.find(ctx, name)
	if err != nil {
		return "", err
	}
	infrastructure, err := p.infrastructureOf(ctx, machine)
	if err != nil {
		return "", err
	}
	return whyNotProvisioned(cluster, machine, infrastructure, time.Now()), nil
}

func whyNotProvisioned(cluster, machine, infrastructure *object, now time.Time) string {
	switch {
	case isPaused(cluster):
		return nameOf(cluster) + " is paused"
	case isDeleting(machine):
		return nameOf(machine) + " is being deleted"
	case infrastructure == nil:
		return nameOf(machine) + " has no " + text(machine.Object, "spec.infrastructureRef.kind")
	}
	if fault := faultOf(infrastructure); fault != "" {
		return nameOf(infrastructure) + ": " + fault
	}
	if isTrue(machine, "InfrastructureReady") || now.Sub(machine.GetCreationTimestamp().Time) < slowProvisioning {
		return ""
	}
	waiting := condition(machine, "InfrastructureReady")
	if waiting == nil {
		return "Cluster API has not looked at " + nameOf(machine) + "; check its controller"
	}
	return nameOf(infrastructure) + " is not ready yet: " + explain(text(waiting, "reason"), text(waiting, "message"))
}

// faultOf reads the fields of both contracts, wherever a provider that is between the two keeps them.
func faultOf(infrastructure *object) string {
	fields := infrastructure.Object
	for _, status := range []string{"status.", "status.deprecated.v1beta1."} {
		if fault := explain(text(fields, status+"failureReason"), text(fields, status+"failureMessage")); fault != "" {
			return fault
		}
	}
	for _, c := range slices.Concat(items(infrastructure, "status.conditions"), items(infrastructure, "status.v1beta2.conditions")) {
		reason, severity := text(c, "reason"), text(c, "severity")
		soundsBad := faultReason.MatchString(reason) && !negatedReason.MatchString(reason)
		if c["status"] != "True" && (severity == "Error" || soundsBad) {
			return explain(reason, text(c, "message"))
		}
	}
	return ""
}

func explain(reason, message string) string {
	if quotedUserData.MatchString(message) {
		message = "its message is withheld, because it quotes the user data"
	}
	if reason == "" || message == "" {
		return reason + message
	}
	return fmt.Sprintf("%s: %s", reason, strings.Join(strings.Fields(message), " "))
}
