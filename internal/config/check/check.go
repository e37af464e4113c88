// Package check holds the checks of a configuration that package config and the providers share.
package check

import (
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/drover-project/drover/internal/config/protofile"
	configv1 "github.com/drover-project/drover/internal/gen/config/v1"
	"github.com/drover-project/drover/internal/rules/admission"
	"github.com/drover-project/drover/internal/rules/kubelet"
)

// LongestDuration is the most that any duration may be.
const LongestDuration = 365 * 24 * time.Hour

// Checker collects what is wrong with a configuration as it was written, before defaults.
// A field is a path such as clusters[0].name.
type Checker struct {
	admission.Problems

	Document protofile.Document[*configv1.Config]
	// firstUse has the field in which Unique first saw each scope and value.
	firstUse map[[2]string]string
}

// New returns a Checker that has found no problem yet.
func New(document protofile.Document[*configv1.Config]) *Checker {
	return &Checker{Document: document, firstUse: map[[2]string]string{}}
}

// Item returns the path of a list's element.
func Item(list string, i int) string { return fmt.Sprintf("%s[%d]", list, i) }

// Format is what a name must look like.
type Format struct {
	pattern     *regexp.Regexp
	description string
}

// NewFormat takes a regular expression, and its description for users.
func NewFormat(pattern, description string) Format {
	return Format{regexp.MustCompile(pattern), description}
}

// LabelValue is the format of names that become values of tags and labels.
var LabelValue = NewFormat(`^[A-Za-z0-9]([A-Za-z0-9._-]{0,61}[A-Za-z0-9])?$`, "1 to 63 letters, digits, '-', '_' or '.', with a letter or digit at each end")

// Required refuses an empty value. The advice says what to write.
func (c *Checker) Required(field, value, advice string) {
	if value == "" {
		c.Add(field, "it is required; %s", advice)
	}
}

// Name refuses a value that is empty or not in the format.
func (c *Checker) Name(field, value string, want Format) {
	c.Required(field, value, "use "+want.description)
	c.OptionalName(field, value, want)
}

// OptionalName refuses a value that is set and not in the format.
func (c *Checker) OptionalName(field, value string, want Format) {
	if value != "" && !want.pattern.MatchString(value) {
		c.Add(field, "%.80q is not valid; use %s", value, want.description)
	}
}

// Unsupported refuses a field if it is set, for the reason given.
func (c *Checker) Unsupported(field string, set bool, reason string) {
	if set {
		c.Add(field, "%s; remove it", reason)
	}
}

// Unique refuses a value that an earlier call has given for the same scope.
func (c *Checker) Unique(scope, field, value string) {
	key := [2]string{scope, value}
	if first, repeated := c.firstUse[key]; !repeated {
		c.firstUse[key] = field
	} else if value != "" {
		c.Add(field, "it is the same as %s; change or remove one", first)
	}
}

// Duration refuses a duration that is set, and is below least or above LongestDuration.
func (c *Checker) Duration(field string, written *durationpb.Duration, least time.Duration) {
	switch value := written.AsDuration(); {
	case written == nil:
	case value > LongestDuration:
		c.Add(field, "it is out of range; use at most 365d")
	case value < least && least == time.Nanosecond:
		c.Add(field, "%s is not positive; use a longer time, or remove it for the default", value)
	case value < least:
		c.Add(field, "%s is too short; use %s or more", value, least)
	}
}

// KubeletFlags refuses a flag that is malformed, or that Drover sets itself.
func (c *Checker) KubeletFlags(field string, flags []string) {
	for i, flag := range flags {
		if err := kubelet.CheckFlag(flag); err != nil {
			c.Add(Item(field, i), "%v", err)
		}
	}
}

// ParseURL returns a URL, or the rest of a sentence that says what is wrong with it.
func ParseURL(text string, schemes ...string) (_ *url.URL, problem string) {
	scheme, _, _ := strings.Cut(text, "://")
	if !slices.Contains(schemes, strings.ToLower(scheme)) {
		return nil, "starts with none of " + strings.Join(schemes, "://, ") + "://"
	}
	parsed, err := url.Parse(text)
	if err != nil || parsed.Fragment != "" {
		return nil, "is malformed"
	}
	if parsed.Hostname() == "" && parsed.Scheme != "unix" {
		return nil, "has no host"
	}
	if port, err := strconv.ParseUint(parsed.Port(), 10, 16); parsed.Port() != "" && (err != nil || port == 0) {
		return nil, "has a port outside 1 to 65535"
	}
	return parsed, ""
}
