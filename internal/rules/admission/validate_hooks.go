package admission

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/validate/content"

	"github.com/drover-project/drover/internal/group"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

const maxHooks = 20

func (p *Problems) hooks(hooks []*v1.Hook) {
	if !p.maxCount("spec.hooks", len(hooks), maxHooks) {
		return
	}
	for i, hook := range hooks {
		field := fmt.Sprintf("spec.hooks[%d].", i)
		if len(content.IsDNS1123Label(hook.GetName())) > 0 {
			p.Add(field+"name", "%.80q is no name; use 1 to 63 lower-case letters, digits or '-', with a letter or digit at each end", hook.GetName())
		} else if j := slices.IndexFunc(hooks[:i], func(other *v1.Hook) bool { return other.GetName() == hook.GetName() }); j >= 0 {
			p.Add(field+"name", "hooks[%d] has this name too, and they would share an annotation; rename one", j)
		}
		if hook.GetWhen() == v1.Hook_WHEN_UNSPECIFIED {
			p.Add(field+"when", "it is required; use BEFORE_READY, BEFORE_DRAIN or BEFORE_DELETE")
		}
		if p.duration(field+"timeout", hook.GetTimeout()); group.HookTimeout(hook) == 0 && hook.GetOnTimeout() != v1.Hook_FAIL {
			p.Add(field+"on_timeout", "a timeout of 0 never runs out; give a time such as 30m, or remove this")
		}
		namespace, name, _ := strings.Cut(hook.GetCronJob(), "/")
		if hook.GetCronJob() != "" && len(content.IsDNS1123Label(namespace))+len(content.IsDNS1123Subdomain(name)) > 0 {
			p.Add(field+"cron_job", "%.80q is not NAMESPACE/NAME; write it as in ops/gpu-burn-in", hook.GetCronJob())
		}
	}
}
