package libvirt

import (
	"encoding/xml"
	"fmt"
	"strings"
	"time"

	"libvirt.org/go/libvirtxml"

	"github.com/drover-project/drover/pkg/provider"
)

// namespace is that of the record in a domain's metadata. It must match the tag of record.XMLName.
const namespace = "https://github.com/drover-project/drover"

// record is what Drover keeps in the metadata of a domain that it made or adopted. A release removes only the tags.
type record struct {
	XMLName xml.Name `xml:"https://github.com/drover-project/drover machine"`
	// UUID is the domain's own. A clone copies the metadata but has another UUID, so it is not taken for Drover's.
	UUID string `xml:"uuid,attr"`
	Node string `xml:"node,attr"`

	Installation string `xml:"installation,attr,omitempty"`
	Cluster      string `xml:"cluster,attr,omitempty"`
	Group        string `xml:"group,attr,omitempty"`
	Revision     int64  `xml:"revision,attr,omitempty"`

	// Pool and VolumePrefix name the volumes of a domain that Drover made. They are written before any volume exists.
	Pool         string `xml:"pool,attr,omitempty"`
	VolumePrefix string `xml:"volume-prefix,attr,omitempty"`
	// BootDisk is the path of the disk that an adopted domain booted from, if that was certain.
	BootDisk string `xml:"boot-disk,attr,omitempty"`

	// Unfinished is set until a create has started the domain.
	Unfinished bool `xml:"unfinished,attr,omitempty"`
	// StartsBy is the Unix time until which a create or a restart counts as being about to start the domain.
	StartsBy int64 `xml:"starts-by,attr,omitempty"`
}

func (r record) tags() provider.Tags {
	return provider.Tags{Installation: r.Installation, Cluster: r.Cluster, GroupID: r.Group, Revision: r.Revision}
}

func (r *record) setTags(tags provider.Tags) {
	r.Installation, r.Cluster, r.Group, r.Revision = tags.Installation, tags.Cluster, tags.GroupID, tags.Revision
}

func (r record) aboutToStart() bool { return time.Now().Unix() < r.StartsBy }

func (r record) diskName() string    { return r.VolumePrefix + "-disk.qcow2" }
func (r record) seedName() string    { return r.VolumePrefix + "-seed.img" }
func (r record) consoleName() string { return r.VolumePrefix + "-console.log" }

// ownsVolume reports whether Drover made the volume. That includes console logs that virtlogd has rotated.
func (r record) ownsVolume(name string) bool {
	if number, older := strings.CutPrefix(name, r.consoleName()+"."); older && number != "" && strings.Trim(number, "0123456789") == "" {
		name = r.consoleName()
	}
	return r.VolumePrefix != "" && (name == r.diskName() || name == r.seedName() || name == r.consoleName())
}

func (r record) marshal() string {
	// Strings and numbers always can be marshalled.
	text, _ := xml.Marshal(r)
	return string(text)
}

// recordOf returns the zero record for a domain that is not ours.
func recordOf(definition *libvirtxml.Domain) (record, error) {
	if definition.Metadata == nil {
		return record{}, nil
	}
	var metadata struct {
		Record record `xml:"https://github.com/drover-project/drover machine"`
	}
	if err := xml.Unmarshal([]byte("<metadata>"+definition.Metadata.XML+"</metadata>"), &metadata); err != nil {
		return record{}, fmt.Errorf("its metadata can't be read: %w", err)
	}
	if metadata.Record.UUID != definition.UUID {
		return record{}, nil
	}
	return metadata.Record, nil
}
