package export

import (
	"fmt"
	"regexp"
	"strings"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protopath"
	"google.golang.org/protobuf/reflect/protorange"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/drover-project/drover/internal/rules/admission"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

const userDataField = "cloud_init_user_data"

// userDataID is random, so it says only whether the text changed.
var userDataID = regexp.MustCompile(`^"?secret-[a-z2-7]{26}"?$`)

// freeTextFields hold what a user or another system wrote, such as an error that quotes its request. No decision reads them.
var freeTextFields = []protoreflect.Name{
	"message", "reason", "detail", "note", "description", "output", "before", "after",
	// A checkpoint has copies of those.
	"change", "last", "error", "tenancy_error", "stall", "failure", "join_failure", "not_ready_reason",
}

// credentials match secrets in text. Their groups capture the text to keep around the secret.
var credentials = []*regexp.Regexp{
	regexp.MustCompile(`(?s)(-----BEGIN [A-Z ]*PRIVATE KEY-----).*`),
	regexp.MustCompile(`(://[^\s/:@]*:)[^\s/]+(@)`),
	regexp.MustCompile(`(?i)(\b(?:bearer|authorization: basic) )[\w.~+/=-]{16,}`),
	regexp.MustCompile(`(?i)((?:password|passwd|secret|token|signature|credential|key)=)[^\s&]+`),
	regexp.MustCompile(`(?i)((?:password|passwd|secret|token|key)\\?": ?\\?")[^"]+`),
	// A JSON web token, and a kubelet's bootstrap token.
	regexp.MustCompile(`()\beyJ[\w-]{8,}\.[\w.-]+`),
	regexp.MustCompile(`(\b[a-z0-9]{6}\.)[a-z0-9]{16}\b`),
}

// withoutSecrets returns a copy of a commit or a checkpoint that is safe for a bug report. Drover writes no secret to the log, but a
// user's text or another system's error may hold one.
func withoutSecrets(content proto.Message) (proto.Message, error) {
	content = proto.Clone(content)
	return content, protorange.Range(content.ProtoReflect(), func(path protopath.Values) error {
		message, ok := path.Index(-1).Value.Interface().(protoreflect.Message)
		if !ok {
			return nil
		}
		// JSON can't hold an unknown field, and dropping it would change the history.
		if len(message.GetUnknown()) > 0 {
			return fmt.Errorf("it has a field of %s that this release does not know; export with the server's release", message.Descriptor().Name())
		}
		hideUserData(message.Interface())
		for _, name := range freeTextFields {
			if field := message.Descriptor().Fields().ByName(name); field != nil && field.Kind() == protoreflect.StringKind && !field.IsList() && message.Has(field) {
				message.Set(field, protoreflect.ValueOfString(withoutCredentials(message.Get(field).String())))
			}
		}
		return nil
	})
}

func hideUserData(message proto.Message) {
	hide := func(value *string) {
		if *value != "" && !userDataID.MatchString(*value) {
			*value = admission.Redacted
		}
	}
	switch m := message.(type) {
	case *v1.NodeTemplate:
		hide(&m.CloudInitUserData)
	case *v1.FieldChange:
		if strings.HasSuffix(m.GetField(), userDataField) {
			hide(&m.Before)
			hide(&m.After)
		}
	}
}

func withoutCredentials(text string) string {
	for _, pattern := range credentials {
		text = pattern.ReplaceAllString(text, "${1}"+admission.Redacted+"${2}")
	}
	return text
}
