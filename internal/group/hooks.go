package group

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"

	v1 "github.com/drover-project/drover/pkg/api/v1"
)

const defaultHookTimeout = time.Hour

// HookAnnotationPrefix is followed by a hook's name.
const HookAnnotationPrefix = "hook.drover.dev/"

// Hooks is a node's progress through its group's hooks.
type Hooks struct {
	// BeforeReady is set for a new node until it has passed those hooks. It has Drover's cordon meanwhile.
	BeforeReady bool
	// Passed has the names of those that it has passed in its present start or drain, between spaces.
	Passed string
	// Current is the hook that it waits for, since StartedAt.
	Current   *v1.HookStarted
	StartedAt time.Time
	// Stall says why that can't start, and Failed is set once it has failed. The node then waits for a user.
	Stall  string
	Failed *v1.HookFinished
	// BeforeDelete is set once such a hook has started. It may have wiped the node, so the drain is not called off any more.
	BeforeDelete bool
}

// HookTimeout returns how long a hook may take, or 0 for no limit.
func HookTimeout(hook *v1.Hook) time.Duration {
	return OrDefault(hook.GetTimeout(), defaultHookTimeout)
}

// CurrentHook returns the spec of the hook that the node waits for. It is nil if there is none, or the spec has dropped it.
func (g *Group) CurrentHook(n *Node) *v1.Hook {
	current := n.Hooks.Current
	return g.firstHook(current.GetWhen(), func(name string) bool { return name == current.GetName() })
}

// NextHook returns the first hook of this moment that the node has yet to pass, or nil.
func (g *Group) NextHook(n *Node, when v1.Hook_When) *v1.Hook {
	return g.firstHook(when, func(name string) bool { return !slices.Contains(strings.Fields(n.Hooks.Passed), name) })
}

// firstHook finds none in a forced deletion, which waits for nobody.
func (g *Group) firstHook(when v1.Hook_When, match func(name string) bool) *v1.Hook {
	for _, hook := range g.Spec.GetHooks() {
		if hook.GetWhen() == when && match(hook.GetName()) && !g.Deletion.GetForce() {
			return hook
		}
	}
	return nil
}

// HookDeadline returns when the node's current hook times out, or the zero time.
func (g *Group) HookDeadline(n *Node) time.Time {
	if hook := g.CurrentHook(n); hook != nil && HookTimeout(hook) > 0 {
		return Later(n.Hooks.StartedAt, n.BrakeLiftedAt).Add(HookTimeout(hook))
	}
	return time.Time{}
}

func validHookTransition(n *Node, payload proto.Message) bool {
	switch e := payload.(type) {
	case *v1.HookStarted:
		due := n.Draining()
		if e.GetWhen() == v1.Hook_BEFORE_READY {
			due = n.Hooks.BeforeReady
		}
		return due && e.GetName() != "" && (n.Hooks.Current == nil || n.Hooks.Failed != nil)
	case *v1.HookFinished:
		return n.Hooks.Current != nil && e.GetName() == n.Hooks.Current.GetName()
	case *v1.ReadyHooksPassed:
		return n.Hooks.BeforeReady && n.Hooks.Current == nil
	default:
		return n.Hooks.Current != nil
	}
}

func (d *Draft) changeHooks(n *Node, payload proto.Message) {
	hooks := &n.Hooks
	switch e := payload.(type) {
	case *v1.HookStarted:
		hooks.Current, hooks.StartedAt, hooks.Stall, hooks.Failed = e, d.now, "", nil
		hooks.BeforeDelete = hooks.BeforeDelete || e.GetWhen() == v1.Hook_BEFORE_DELETE
		n.Drain.Blocker = nil
	case *v1.HookStalled:
		hooks.Stall = e.GetReason()
	case *v1.HookFinished:
		switch {
		case e.GetPassed():
			*hooks = Hooks{BeforeReady: hooks.BeforeReady, BeforeDelete: hooks.BeforeDelete, Passed: hooks.Passed + " " + e.GetName()}
		case hooks.BeforeReady:
			*hooks, n.Failure = Hooks{BeforeReady: true}, describe(e)
			d.countFailure(n, n.Failure)
		default:
			hooks.Failed, hooks.Stall = e, ""
		}
	case *v1.ReadyHooksPassed:
		*hooks, n.Uncordoning = Hooks{}, !n.Spare
	}
}

func describeHookResult(e *v1.HookFinished) string {
	text := "hook " + e.GetName() + map[v1.HookFinished_Result]string{
		v1.HookFinished_DONE: " is done", v1.HookFinished_FAILED: " failed", v1.HookFinished_TIMED_OUT: " timed out", v1.HookFinished_DROPPED: " is no longer waited for",
	}[e.GetResult()]
	if e.GetJob() != "" {
		text += " (Job " + e.GetJob() + ")"
	}
	if e.GetResult() == v1.HookFinished_TIMED_OUT && e.GetPassed() {
		text += ", and its on_timeout is CONTINUE"
	}
	return text
}

func annotateHookCommand(n *Node, value string) string {
	return fmt.Sprintf("`kubectl annotate node %s --overwrite %s%s=%s`", n.Name, HookAnnotationPrefix, n.Hooks.Current.GetName(), value)
}

func fillHookWait(w *Wait, g *Group, n *Node) {
	w.Detail = n.Hooks.Current.GetName()
	w.Cause = fmt.Sprintf("its %s hook %s is pending", n.Hooks.Current.GetWhen(), w.Detail)
	w.Advice, w.Until = annotateHookCommand(n, "done")+" passes it", g.HookDeadline(n)
	w.addError(n.Hooks.Stall)
}

func fillFailedHookWait(w *Wait, _ *Group, n *Node) {
	w.setCause(describe(n.Hooks.Failed))
	w.Advice, w.Until = annotateHookCommand(n, "pending")+" runs it again, and =done passes it", time.Time{}
}
