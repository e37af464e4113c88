package docker

import (
	"fmt"

	"github.com/moby/moby/api/types/system"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/structpb"
	"k8s.io/apimachinery/pkg/api/resource"

	v1 "github.com/drover-project/drover/pkg/api/v1"
	"github.com/drover-project/drover/pkg/provider"
)

// kubeletConfig fits a kubelet to a container, where it sees the swap and the disk of the whole host.
var kubeletConfig = map[string]any{
	"cgroupDriver": "cgroupfs", "cgroupRoot": "", "failCgroupV1": false, "failSwapOn": false,
	// A lower score needs CAP_SYS_RESOURCE.
	"oomScoreAdj": 0,
	// Setting one threshold disables the default ones.
	"evictionHard":                map[string]string{"nodefs.available": "0%"},
	"imageGCHighThresholdPercent": 100,
}

// withHostReserved returns the request's template with the rest of the host added to systemReserved. The kubelet sees
// the whole host, but its Node should offer only the preset's CPU and memory.
func withHostReserved(request provider.Request, host system.Info) *v1.NodeTemplate {
	asked, _ := request.KubeletConfig(nil)["systemReserved"].(map[string]any)
	reserved := &structpb.Struct{Fields: map[string]*structpb.Value{}}
	for name, rest := range map[string]int64{"cpu": int64(host.NCPU) - int64(request.Preset.GetVcpus()), "memory": host.MemTotal - memoryOf(request.Preset)} {
		amount, _ := resource.ParseQuantity(fmt.Sprint(asked[name]))
		amount.Add(*resource.NewQuantity(rest, resource.DecimalSI))
		reserved.Fields[name] = structpb.NewStringValue(amount.String())
	}
	template := &v1.NodeTemplate{Kubelet: &structpb.Struct{Fields: map[string]*structpb.Value{}}}
	proto.Merge(template, request.Template)
	for name, value := range template.GetKubelet().GetFields()["systemReserved"].GetStructValue().GetFields() {
		if reserved.GetFields()[name] == nil {
			reserved.Fields[name] = value
		}
	}
	template.Kubelet.Fields["systemReserved"] = structpb.NewStructValue(reserved)
	return template
}
