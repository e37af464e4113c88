package config

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/drover-project/drover/internal/config/check"
)

// pathField matches the names of the fields that hold a path, so a new field needs no code here.
var pathField = regexp.MustCompile(`_files?$|_dir$|^kubeconfig$`)

// resolvePaths makes every path in a message absolute.
func (c *checker) resolvePaths(prefix string, message protoreflect.Message, folder string) {
	message.Range(func(field protoreflect.FieldDescriptor, value protoreflect.Value) bool {
		visit := func(name string, value protoreflect.Value) protoreflect.Value {
			if field.Message() != nil {
				c.resolvePaths(name+".", value.Message(), folder)
			} else if pathField.MatchString(string(field.Name())) {
				return protoreflect.ValueOfString(c.resolvePath(name, value.String(), folder))
			}
			return value
		}
		switch name := prefix + string(field.Name()); {
		case field.IsMap():
		case field.IsList():
			for i := range value.List().Len() {
				value.List().Set(i, visit(check.Item(name, i), value.List().Get(i)))
			}
		default:
			message.Set(field, visit(name, value))
		}
		return true
	})
}

func (c *checker) resolvePath(field, path, folder string) string {
	if rest, inHome := strings.CutPrefix(path, "~/"); inHome {
		home, err := os.UserHomeDir()
		if err != nil {
			c.Add(field, "it starts with ~, and %v; write the whole path", err)
		}
		return filepath.Join(home, rest)
	}
	if path == "" || filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(folder, path)
}
