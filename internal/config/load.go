// Package config loads the file that `drover serve` reads. docs/configuration.md describes its fields.
package config

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/drover-project/drover/internal/config/check"
	"github.com/drover-project/drover/internal/config/protofile"
	configv1 "github.com/drover-project/drover/internal/gen/config/v1"
)

// Load reads and checks a configuration, makes its paths absolute and fills in its defaults.
// If the content is invalid, the error is a protofile.Problems that lists every mistake.
// It opens none of the files that the configuration names, because each service needs only some.
func Load(path string) (*configv1.Config, error) {
	folder, err := filepath.Abs(filepath.Dir(path))
	if err != nil {
		return nil, fmt.Errorf("find the folder of %s: %w", path, err)
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, fmt.Errorf("read the configuration: %w", err)
	}
	defer file.Close()

	documents, err := protofile.Read[*configv1.Config](path, file)
	var problems protofile.Problems
	switch {
	case err != nil && (!errors.As(err, &problems) || len(documents) == 0):
		return nil, err
	case len(documents) == 0:
		return nil, protofile.Problems{{File: path, Line: 1, Column: 1, Message: "the file is empty; give installation and clusters, or have `drover init` write it"}}
	case len(documents) > 1:
		// The first is likely to be only a part, so what it lacks is not worth reporting.
		return nil, append(problems, documents[1].Problem("", "a second document starts here, and a configuration is exactly one; join them")).Err()
	}

	config := documents[0].Message
	c := checker{check.New(documents[0])}
	c.config(config)
	c.resolvePaths("", config.ProtoReflect(), folder)
	for _, found := range c.Problems {
		if !c.Document.HasProblem(found.Field) {
			problems = append(problems, c.Document.Problem(found.Field, found.Message))
		}
	}
	if err := problems.Err(); err != nil {
		return nil, err
	}
	FillDefaults(config)
	return config, nil
}

// EmbedsNATS reports whether the log is in the data directory of `drover serve all`, and not on a NATS server.
func EmbedsNATS(config *configv1.Config) bool { return config.GetNats().GetUrl() == "" }

// HasRedis reports whether the status counts are in Redis, and not in the memory of `drover serve all`.
func HasRedis(config *configv1.Config) bool { return config.GetRedis().GetUrl() != "" }
