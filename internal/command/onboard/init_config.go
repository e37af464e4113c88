package onboard

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/drover-project/drover/internal/config"
	"github.com/drover-project/drover/internal/config/protofile"
	configv1 "github.com/drover-project/drover/internal/gen/config/v1"
	"github.com/drover-project/drover/internal/platform/access"
	"github.com/drover-project/drover/internal/providers"
	"github.com/drover-project/drover/internal/store/secrets"
)

const configHeader = `# Drover's configuration, from "drover init". Relative paths start at this file's folder.
# Never change installation, or give it to a second Drover: the machines are tagged with it.
`

// configDraft is a configuration in the making.
type configDraft struct {
	flags          *initFlags
	context        *kubeContext
	cluster        *cluster
	hasClusterInfo bool
	// folder is the configuration's, and absolute.
	folder string

	// extraSizes are those of --size.
	extraSizes []size
	files      []newFile
	warnings   []string
	// missing names each field that is left empty, with the flag that would have filled it.
	missing []string
}

func (d *configDraft) compose() error {
	kubeconfig, err := d.context.file()
	if err != nil {
		return err
	}
	for _, text := range d.flags.sizes {
		s, err := parseSize(text)
		if err != nil {
			return err
		}
		d.extraSizes = append(d.extraSizes, s)
	}
	// The context is written down, so that `kubectl config use-context` can't point Drover at another cluster.
	settings := &configv1.Cluster{
		Name: cmp.Or(d.flags.clusterName, cleanName(d.context.clusterName, "default")), Kubeconfig: d.path(kubeconfig), Context: d.context.name,
	}
	if err := drafters[d.flags.provider].fill(d, settings); err != nil {
		return err
	}
	if settings.Catalog, err = d.catalog(); err != nil {
		return err
	}
	if providers.HasKubelets(settings) {
		settings.Join = d.join()
	}
	key := d.addFile("secrets.key", "the key of the groups' user data, which no backup holds", []byte(secrets.GenerateKey()), 0o600)
	text, err := protofile.Marshal(&configv1.Config{
		Installation: cleanName(settings.GetName(), "drover") + "-" + strings.ToLower(rand.Text()[:8]),
		Secrets:      &configv1.Secrets{KeyFiles: []string{key}}, Clusters: []*configv1.Cluster{settings},
	})
	purpose := fmt.Sprintf("the configuration of cluster %s, with Kubernetes %s", settings.GetName(), minorOf(d.cluster.version))
	d.files = append(d.files, newFile{d.flags.config, purpose, append([]byte(configHeader), text...), 0o644})
	return err
}

var notInName = regexp.MustCompile(`[^a-z0-9]+`)

// cleanName makes a valid name for a cluster or a group, with room for a suffix. It keeps only what follows the last slash of an ARN.
func cleanName(text, fallback string) string {
	const longest = 40
	name := strings.Trim(notInName.ReplaceAllString(strings.ToLower(text[strings.LastIndexByte(text, '/')+1:]), "-"), "-")
	return cmp.Or(strings.TrimRight(name[:min(len(name), longest)], "-"), fallback)
}

// join returns the join section, or nil if the cluster publishes all that a machine needs.
func (d *configDraft) join() *configv1.Join {
	join := &configv1.Join{ApiServer: d.flags.joinAPIServer, CaFile: d.existingFile("join-ca-file", d.flags.joinCAFile)}
	if d.hasClusterInfo {
		if join.GetApiServer()+join.GetCaFile() == "" {
			return nil
		}
		return join
	}
	source := d.context.cluster
	if join.GetApiServer() == "" {
		join.ApiServer = source.Server
		if server, err := url.Parse(source.Server); err == nil && access.IsLoopback(server.Host) {
			d.warnf("join.api_server is the kubeconfig's %s, which no other machine can reach; change it to the control plane's address", source.Server)
		}
	}
	if len(source.CertificateAuthorityData) > 0 && join.GetCaFile() == "" {
		join.CaFile = d.addFile("ca.crt", "the cluster's authority, which machines get", source.CertificateAuthorityData, 0o644)
	}
	join.CaFile = cmp.Or(join.GetCaFile(), d.path(source.CertificateAuthority))
	d.require("join.ca_file", "join-ca-file", join.GetCaFile() != "")
	return join
}

// addFile plans a file beside the configuration, and returns the path to write into that.
func (d *configDraft) addFile(name, purpose string, content []byte, mode os.FileMode) string {
	d.files = append(d.files, newFile{filepath.Join(filepath.Dir(d.flags.config), name), purpose, content, mode})
	return name
}

// path makes a path relative if it is in the configuration's folder, so that the folder can be moved, and else absolute.
func (d *configDraft) path(userPath string) string {
	if userPath == "" || strings.HasPrefix(userPath, "~/") {
		return userPath
	}
	absolute, err := filepath.Abs(userPath)
	if err != nil {
		return userPath
	}
	if relative, err := filepath.Rel(d.folder, absolute); err == nil && filepath.IsLocal(relative) {
		return relative
	}
	return absolute
}

// existingFile is like path, and warns if the file does not exist.
func (d *configDraft) existingFile(flag, userPath string) string {
	if _, err := os.Stat(userPath); err != nil && userPath != "" && !strings.HasPrefix(userPath, "~/") {
		d.warnf("--%s: %v; put the file there before you start Drover", flag, err)
	}
	return d.path(userPath)
}

func (d *configDraft) warnf(format string, args ...any) {
	d.warnings = append(d.warnings, fmt.Sprintf(format, args...))
}

// require notes one of the cluster's fields as missing unless it is given.
func (d *configDraft) require(field, flag string, given bool) {
	if !given {
		d.missing = append(d.missing, fmt.Sprintf("clusters[0].%s (--%s)", field, flag))
	}
}

// requiredFile is existingFile for a field that must be set.
func (d *configDraft) requiredFile(field, flag, userPath string) string {
	d.require(field, flag, userPath != "")
	return d.existingFile(flag, userPath)
}

// checkComplete loads the written file as the services will, and says what is left to fill in.
func (d *configDraft) checkComplete() error {
	_, err := config.Load(d.flags.config)
	if err == nil && len(d.missing) == 0 {
		return nil
	}
	advice := "Correct that in the file, or delete the files above and run `drover init` again."
	if len(d.missing) > 0 {
		advice = "Fill in these fields, or delete the files above and run `drover init` again with their flags:\n  " + strings.Join(d.missing, "\n  ")
	}
	return errors.Join(fmt.Errorf("%s is not complete yet", d.flags.config), err, errors.New(advice))
}
