package group

import (
	"cmp"
	"slices"
	"time"

	v1 "github.com/drover-project/drover/pkg/api/v1"
)

// Backoff is the pause after the provider failed to create a machine of one offering. It lasts while a node awaits such a machine.
type Backoff struct {
	Offering Offering
	Class    v1.MachineFailed_Class
	Message  string
	RetryAt  time.Time
	Rounds   int
}

// OutOfStock reports whether the provider has no quota or capacity. The backoff may be nil.
func (b *Backoff) OutOfStock() bool {
	return b != nil && (b.Class == v1.MachineFailed_QUOTA || b.Class == v1.MachineFailed_NO_CAPACITY)
}

// ManyFailures tells a cause that lasts from one bad machine, or one bad answer of the provider.
const ManyFailures = 3

// ShortageKind says what is wrong with an offering.
type ShortageKind int

// The kinds of shortage. Checkpoints hold their numbers.
const (
	NoStock ShortageKind = iota
	// Invalid lasts until the spec changes.
	Invalid
	ProviderErrors
	// NodesFail may be the zone's fault. It turns into TypeFails once another node has started there.
	NodesFail
	TypeFails
	// ZoneDown remembers an outage after its nodes have been repaired away. It ends when any node works there.
	ZoneDown
)

// Shortage is the last failure of one of a mixed group's offerings. It is kept until the offering has worked again.
type Shortage struct {
	Offering Offering
	Kind     ShortageKind
	Message  string
	At       time.Time
	// Rounds counts the times in a row that the offering was passed over.
	Rounds int
}

const (
	// A failure that takes a boot to show is believed for longer than a lack of stock.
	failureFactor = 6
	// While a shortage lasts, the pause between the swaps that try its offering doubles up to this many times the first.
	longestSwapFactor = 12
)

// BackoffOf returns the offering's backoff, or nil.
func (g *Group) BackoffOf(o Offering) *Backoff {
	if i := slices.IndexFunc(g.Backoffs, func(b Backoff) bool { return b.Offering == o }); i >= 0 {
		return &g.Backoffs[i]
	}
	return nil
}

// ShortageOf returns the offering's last shortage, which may be over, or nil.
func (g *Group) ShortageOf(o Offering) *Shortage {
	if i := slices.IndexFunc(g.Shortages, func(s Shortage) bool { return s.Offering == o }); i >= 0 {
		return &g.Shortages[i]
	}
	return nil
}

// OutOfStockDelay returns how long an offering is passed over after the provider had none of it.
func (g *Group) OutOfStockDelay() time.Duration {
	configured := g.Thresholds.GetOutOfStockDelay()
	if a := g.Spec.GetAutoscaling(); a != nil {
		configured = a.GetOutOfStockDelay()
	}
	return OrDefault(configured, 5*time.Minute)
}

func (g *Group) passOverTime(s *Shortage) time.Duration {
	if s.Kind == NoStock {
		return g.OutOfStockDelay()
	}
	return failureFactor * g.OutOfStockDelay()
}

// PassesOver returns the offering's shortage if that still counts, or nil.
func (g *Group) PassesOver(o Offering, d *Deadlines) *Shortage {
	if s := g.ShortageOf(o); s != nil && (s.Kind == Invalid || d.Before(s.At.Add(g.passOverTime(s)))) {
		return s
	}
	return nil
}

// WorthSwapping reports whether a swap may try the offering. Nothing waits for a swap, so it asks less and less often.
func (g *Group) WorthSwapping(o Offering, d *Deadlines) bool {
	s := g.ShortageOf(o)
	if s == nil {
		return true
	}
	first := g.passOverTime(s)
	return s.Kind != Invalid && !d.Before(s.At.Add(ExponentialBackoff(first, longestSwapFactor*first, s.Rounds-1)))
}

// ZoneTrouble says why a new node of the group would probably not start in the zone, or returns "".
func (g *Group) ZoneTrouble(zone string, d *Deadlines) string {
	there := func(match func(*Node) bool) bool {
		return g.Any(func(n *Node) bool { return n.Offering.Zone == zone && match(n) })
	}
	has := func(kind ShortageKind) bool {
		return slices.ContainsFunc(g.Shortages, func(s Shortage) bool {
			return s.Offering.Zone == zone && s.Kind == kind && g.PassesOver(s.Offering, d) != nil
		})
	}
	switch {
	case there(g.Braked):
		return "repairs are braked there"
	case (there((*Node).silent) || has(ZoneDown)) && !there(func(n *Node) bool { return n.Ready }):
		return "none of the group's nodes there is ready"
	case has(NodesFail):
		return "a node has failed to start there"
	default:
		return ""
	}
}

// silent leaves out a node that was preempted, or that Drover restarts, since that says nothing of its zone.
func (n *Node) silent() bool {
	return n.Active() && n.EverAvailable && !n.Ready && !n.Healthy() && n.Machine == MachineRunning && !n.Restarting()
}

// Refused reports whether the node has no machine because the provider has turned down its offering. A request that the provider
// has yet to answer may still succeed, until the provisioner starts a second round.
func (g *Group) Refused(n *Node) bool {
	b := g.BackoffOf(n.Offering)
	return n.AwaitsMachine() && (b.OutOfStock() && (n.CreateFailures > 0 || b.Rounds >= 2) || b != nil && b.Rounds >= ManyFailures)
}

// Cause is a clause such as "it is out of stock".
func (s *Shortage) Cause() string {
	return [...]string{
		NoStock: "it is out of stock", Invalid: "the provider calls it invalid", ProviderErrors: "the provider keeps failing to create it",
		NodesFail: "its nodes fail to start", TypeFails: "its nodes fail to start", ZoneDown: "its zone is down",
	}[s.Kind]
}

func (d *Draft) machineFailed(n *Node, e *v1.MachineFailed) {
	n.CreateFailures++
	if e.GetClass() == v1.MachineFailed_PASSING && !e.GetUnasked() {
		n.CreateUnknownAt = d.now
	}
	if e.GetClass() == v1.MachineFailed_INVALID {
		d.machineInvalid(n, e.GetMessage())
		return
	}
	next := Backoff{Offering: n.Offering, Class: e.GetClass(), Message: e.GetMessage(), RetryAt: e.GetRetryAt().AsTime(), Rounds: 1}
	if last := d.BackoffOf(n.Offering); last != nil {
		if next.Rounds = last.Rounds; next.RetryAt.After(last.RetryAt) {
			next.Rounds++
		}
	}
	d.Backoffs = append(without(d.Backoffs, func(b Backoff) bool { return b.Offering == n.Offering }), next)
	if next.OutOfStock() {
		d.noteShortage(n, NoStock, next.Message)
	} else if next.Rounds >= ManyFailures {
		d.noteShortage(n, ProviderErrors, next.Message)
	}
}

// machineInvalid blames the revision only once none of its offerings is left.
func (d *Draft) machineInvalid(n *Node, message string) {
	n.Failure = "the provider calls its machine invalid: " + message
	d.noteShortage(n, Invalid, message)
	revision := d.Revision(n.Revision)
	mayWork := func(o Offering) bool { return o != n.Offering && cmp.Or(d.ShortageOf(o), &Shortage{}).Kind != Invalid }
	if !slices.ContainsFunc(Offerings(revision.Revision), mayWork) {
		d.countFailure(n, message)
		revision.Failures.Invalid = true
	}
}

// noteShortage leaves out a group without a choice, unless the node is a swap's, which would otherwise be tried again at once.
func (d *Draft) noteShortage(n *Node, kind ShortageKind, message string) {
	if !d.Mixed() && !n.ForSwap || !d.Makes(d.RevisionForNewNodes().Revision, n) {
		return
	}
	next := Shortage{Offering: n.Offering, Kind: kind, Message: message, At: d.now, Rounds: 1}
	if last := d.ShortageOf(n.Offering); last != nil {
		if next.Rounds = last.Rounds; d.PassesOver(n.Offering, &Deadlines{Now: d.now}) == nil {
			next.Rounds++
		}
	}
	d.Shortages = append(without(d.Shortages, func(s Shortage) bool { return s.Offering == n.Offering }), next)
}

// noteOutage is for a node that is about to be retired. One silent node alone may well have a fault of its own.
func (d *Draft) noteOutage(n *Node) {
	there := func(match func(*Node) bool) int {
		return d.Count(func(other *Node) bool { return other.Offering.Zone == n.Offering.Zone && match(other) })
	}
	if n.silent() && n.Offering.Zone != "" && there((*Node).silent) > 1 && there(func(other *Node) bool { return other.Ready }) == 0 {
		d.noteShortage(n, ZoneDown, "none of the group's nodes there was ready")
	}
}

func (d *Draft) outageEnded(zone string) {
	d.Shortages = without(d.Shortages, func(s Shortage) bool { return s.Offering.Zone == zone && s.Kind == ZoneDown })
}

func (s Shortage) ofStart() bool {
	return s.Kind == NodesFail || s.Kind == TypeFails || s.Kind == ZoneDown
}

func (d *Draft) offeringCreated(o Offering) {
	d.Backoffs = without(d.Backoffs, func(b Backoff) bool { return b.Offering == o })
	d.Shortages = without(d.Shortages, func(s Shortage) bool { return s.Offering == o && !s.ofStart() })
}

func (d *Draft) offeringStarted(o Offering) {
	d.outageEnded(o.Zone)
	d.Shortages = without(d.Shortages, func(s Shortage) bool { return s.Offering == o && s.ofStart() })
	for i, s := range d.Shortages {
		if s.Kind == NodesFail && s.Offering.Zone == o.Zone {
			d.Shortages[i].Kind = TypeFails
		}
	}
}

// zoneReturned forgets the failures that the zone's outage explains.
func (d *Draft) zoneReturned(zone string) {
	d.Shortages = without(d.Shortages, func(s Shortage) bool { return s.Offering.Zone == zone && s.Kind == NodesFail })
}

// retryAtOnce cuts the backoffs short, because a deleted machine frees quota and capacity.
func (d *Draft) retryAtOnce() {
	d.Backoffs = slices.Clone(d.Backoffs)
	for i := range d.Backoffs {
		d.Backoffs[i].RetryAt = d.now
	}
}

func (d *Draft) dropIdleBackoffs() {
	d.Backoffs = without(d.Backoffs, func(b Backoff) bool {
		return !d.Any(func(n *Node) bool { return n.AwaitsMachine() && n.Offering == b.Offering })
	})
}

func fillShortageWait(w *Wait, g *Group, _ *Node) {
	shortages := g.lastingShortages()
	texts := make([]string, len(shortages))
	for i, s := range shortages {
		if texts[i] = s.Offering.String() + ": " + s.Cause() + " (" + s.Message + ")"; s.Kind == Invalid {
			w.Severity = needsPerson
		}
	}
	w.Detail = SomeOf(texts, len(texts), shownNames)
	w.Cause = "the group uses its other offerings, because these could not be had when last tried: " + w.Detail
}

// lastingShortages leaves out those that were over at the group's last commit.
func (g *Group) lastingShortages() []Shortage {
	return without(g.Shortages, func(s Shortage) bool { return g.PassesOver(s.Offering, &Deadlines{Now: g.LastCommitAt}) == nil })
}
