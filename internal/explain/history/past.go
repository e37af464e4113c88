package history

import (
	"context"
	"iter"
	"reflect"
	"slices"
	"sort"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/drover-project/drover/internal/explain/replay"
	"github.com/drover-project/drover/internal/group"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

// MaxPoints is the most that a timeline may be asked for.
const MaxPoints = 10_000

const (
	firstStride = 32
	// These are estimated sizes in memory, without the text and the nodes.
	pointBytes, commitBytes, checkpointBytes = 256, 32, 8 << 10
	pointerBytes                             = 8
)

var nodeBytes = int(reflect.TypeFor[group.Node]().Size())

// Past is a group's history up to some commit. It is safe for concurrent use, because a copy that grows only appends
// to its slices or replaces them.
type Past struct {
	reader *Reader
	limits Limits
	// start is zero, unless the first commits were trimmed.
	start checkpoint

	head   checkpoint
	counts group.Counts
	// points lack some of the oldest commits, once there are too many.
	points []*v1.TimelinePoint
	// checkpoints are stride commits apart. The stride doubles whenever they outgrow their limit.
	checkpoints []checkpoint
	stride      uint64
	// recent are the last commits, encoded.
	recent [][]byte

	pointsSize, checkpointsSize, recentSize int
}

// checkpoint is a state to fold on from. The zero one precedes the group's creation.
type checkpoint struct {
	group    *group.Group
	point    *v1.TimelinePoint
	sequence uint64
	// latest is the latest time of any commit so far. Racing writers can give the last one an earlier time.
	latest time.Time
}

func (c checkpoint) place() Place { return Place{c.point.GetVersion(), c.sequence} }

func newPast(r *Reader, limits Limits) Past {
	p := Past{reader: r, limits: limits, stride: firstStride}
	if g := r.base; g != nil {
		p.start = checkpoint{g, Point(g, replay.StartFrom(g).Commit), r.start.Sequence, g.LastCommitAt}
		p.head, p.counts = p.start, g.Counts()
		return p.withPoint()
	}
	return p
}

// Version is that of the last commit.
func (p Past) Version() uint64 { return p.head.point.GetVersion() }

// First returns the oldest point, and whether there were commits before it.
func (p Past) First() (first *v1.TimelinePoint, trimmed bool) {
	return p.points[0], p.start.group != nil
}

// Timeline returns at most limit points after a version.
func (p Past) Timeline(after uint64, limit int) []*v1.TimelinePoint {
	first := sort.Search(len(p.points), func(i int) bool { return p.points[i].GetVersion() > after })
	return Thin(p.points[first:], limit)
}

// AtVersion returns the group after its last commit up to a version, or nil if there is none.
func (p Past) AtVersion(ctx context.Context, version uint64) (*v1.Moment, error) {
	return p.lastMoment(ctx, func(v uint64, _ time.Time) bool { return v > version })
}

// AtTime returns the group before its first commit after a time, or nil if the history starts later.
func (p Past) AtTime(ctx context.Context, at time.Time) (*v1.Moment, error) {
	return p.lastMoment(ctx, func(_ uint64, t time.Time) bool { return t.After(at) })
}

func (p Past) lastMoment(ctx context.Context, tooLate func(version uint64, at time.Time) bool) (*v1.Moment, error) {
	from := p.head
	if tooLate(p.Version(), p.head.latest) {
		if from = p.start; from.group != nil && tooLate(from.group.Version, from.latest) {
			return nil, nil
		}
		for _, c := range p.checkpoints {
			if !tooLate(c.point.GetVersion(), c.latest) {
				from = c
			}
		}
	}
	g, last := from.group, (*v1.Commit)(nil)
	for commit, err := range p.commitsAfter(ctx, from) {
		if err == nil && tooLate(commit.GetVersion(), commit.GetTime().AsTime()) {
			break
		}
		if err == nil {
			g, err = group.Fold(g, commit)
		}
		if err != nil {
			return nil, err
		}
		last = commit
	}
	switch {
	case g == nil:
		return nil, nil
	case last == nil:
		return momentOf(g, from.point), nil
	default:
		return Moment(g, last), nil
	}
}

func (p Past) commitsAfter(ctx context.Context, from checkpoint) iter.Seq2[*v1.Commit, error] {
	return func(yield func(*v1.Commit, error) bool) {
		sequence, forgotten := from.sequence, p.Version()-uint64(len(p.recent))
		for read := from.point.GetVersion(); read < p.Version(); read++ {
			commit, err := &v1.Commit{}, ctx.Err()
			if err == nil && read < forgotten {
				var stored Stored
				stored, err = p.reader.next(ctx, Place{read, sequence})
				commit, sequence = stored.Commit, stored.Sequence
			} else if err == nil {
				err = proto.Unmarshal(p.recent[read-forgotten], commit)
			}
			if !yield(commit, err) || err != nil {
				return
			}
		}
	}
}

func (p Past) size() int {
	return p.pointsSize + p.checkpointsSize + p.recentSize + unsharedBytes(checkpoint{}, p.head)
}

// foldNext folds the next commit.
func (p Past) foldNext(ctx context.Context) (Past, error) {
	stored, err := p.reader.next(ctx, p.head.place())
	if err != nil {
		return p, err
	}
	commit, sequence := stored.Commit, stored.Sequence
	g, err := group.Fold(p.head.group, commit)
	if err != nil {
		return p, err
	}
	data, err := proto.Marshal(commit)
	if err != nil {
		return p, err
	}
	p.counts = recount(p.head.group, g, p.counts, commit)
	p.head = checkpoint{g, pointOf(g, commit, p.counts), sequence, group.Later(p.head.latest, commit.GetTime().AsTime())}
	return p.withPoint().withCheckpoint().withCommit(data), nil
}

func (p Past) withPoint() Past {
	p.points, p.pointsSize = append(p.points, p.head.point), p.pointsSize+pointBytes+len(p.head.point.GetSummary())
	if third := p.limits.Points / 3; len(p.points) > p.limits.Points {
		p.points, p.pointsSize = append(Thin(p.points[:2*third], third), p.points[2*third:]...), 0
		for _, point := range p.points {
			p.pointsSize += pointBytes + len(point.GetSummary())
		}
	}
	return p
}

func (p Past) withCommit(data []byte) Past {
	p.recent, p.recentSize = append(p.recent, data), p.recentSize+commitBytes+len(data)
	if p.recentSize > p.limits.CommitBytes {
		for p.recentSize > p.limits.CommitBytes*3/4 {
			p.recent, p.recentSize = p.recent[1:], p.recentSize-commitBytes-len(p.recent[0])
		}
		p.recent = slices.Clone(p.recent)
	}
	return p
}

func (p Past) withCheckpoint() Past {
	p = p.withCheckpointIfDue(p.head)
	for p.checkpointsSize > p.limits.CheckpointBytes {
		all := p.checkpoints
		p.checkpoints, p.checkpointsSize, p.stride = nil, 0, 2*p.stride
		for _, c := range all {
			p = p.withCheckpointIfDue(c)
		}
	}
	return p
}

func (p Past) withCheckpointIfDue(c checkpoint) Past {
	if c.point.GetVersion()%p.stride != 0 {
		return p
	}
	var previous checkpoint
	if len(p.checkpoints) > 0 {
		previous = p.checkpoints[len(p.checkpoints)-1]
	}
	p.checkpoints, p.checkpointsSize = append(p.checkpoints, c), p.checkpointsSize+unsharedBytes(previous, c)
	return p
}

// unsharedBytes estimates the memory of c that it doesn't share with the previous checkpoint.
func unsharedBytes(previous, c checkpoint) int {
	if c.group == nil {
		return 0
	}
	size := checkpointBytes
	if previous.group == nil || previous.group.Spec != c.group.Spec {
		// A spec is held again by its revision, and is larger decoded.
		size += 4 * proto.Size(c.group.Spec)
	}
	for _, n := range c.group.Nodes {
		size += pointerBytes
		if previous.group == nil || previous.group.Node(n.Name) != n {
			size += nodeBytes + len(n.Name) + len(n.ProviderID)
		}
	}
	return size
}
