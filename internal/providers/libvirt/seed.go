package libvirt

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"

	"github.com/diskfs/go-diskfs/backend/file"
	"github.com/diskfs/go-diskfs/filesystem/fat12"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/drover-project/drover/pkg/provider"
)

// seedFor returns a disk image for cloud-init's NoCloud source. It is a secret, and is never in a file on this machine.
func seedFor(request provider.Request, providerID, zone string) ([]byte, error) {
	if zone != "" {
		request.Labels = labels.Merge(labels.Set{corev1.LabelTopologyZone: zone}, request.Labels)
	}
	userData, err := request.CloudInit(providerID, nil)
	if err != nil {
		return nil, err
	}
	// JSON is YAML in which a name such as "no" or "1e3" stays text.
	metaData, _ := json.Marshal(map[string]string{"instance-id": request.Name, "local-hostname": request.Name})

	// Round to whole mebibytes, and leave at least half of one for the file system itself.
	size := (len(userData) + 3<<19) &^ (1<<20 - 1)
	image := newMemoryFile(size)
	volume, err := fat12.Create(file.New(image, false), int64(size), 0, 0, "CIDATA", true)
	if err != nil {
		return nil, fmt.Errorf("make the seed: %w", err)
	}
	for _, content := range []struct {
		name string
		data []byte
	}{{"/meta-data", metaData}, {"/user-data", []byte(userData)}} {
		f, err := volume.OpenFile(content.name, os.O_CREATE|os.O_RDWR)
		if err == nil {
			_, err = f.Write(content.data)
			err = errors.Join(err, f.Close())
		}
		if err != nil {
			return nil, fmt.Errorf("write the seed's %s: %w", content.name, err)
		}
	}
	return image.data, nil
}

// memoryFile is a file of a fixed size, with the methods that go-diskfs asks for.
type memoryFile struct {
	*bytes.Reader

	data []byte
}

func newMemoryFile(size int) memoryFile {
	data := make([]byte, size)
	return memoryFile{bytes.NewReader(data), data}
}

func (m memoryFile) WriteAt(p []byte, offset int64) (int, error) {
	if offset < 0 || offset+int64(len(p)) > int64(len(m.data)) {
		return 0, io.ErrShortWrite
	}
	return copy(m.data[offset:], p), nil
}

func (memoryFile) Stat() (fs.FileInfo, error) { return nil, errors.ErrUnsupported }

func (memoryFile) Close() error { return nil }
