package history

import (
	"slices"

	v1 "github.com/drover-project/drover/pkg/api/v1"
)

// Thin returns at most limit of the points, in a new slice. In this order, it keeps the last, those with the fewest
// available and the most nodes, the first, the users' changes from the latest back, and the extremes of equal stretches.
func Thin(points []*v1.TimelinePoint, limit int) []*v1.TimelinePoint {
	if len(points) <= limit {
		return slices.Clone(points)
	}
	kept, room := make([]bool, len(points)), limit
	keep := func(indexes ...int) {
		for _, i := range indexes {
			if room > 0 && !kept[i] {
				kept[i] = true
				room--
			}
		}
	}
	keep(len(points) - 1)
	keep(extremes(points, 0, len(points)))
	keep(0)
	for i, point := range slices.Backward(points) {
		if point.GetByUser() {
			keep(i)
		}
	}
	stretches := room / 2
	for i := range stretches {
		keep(extremes(points, i*len(points)/stretches, (i+1)*len(points)/stretches))
	}

	var thinned []*v1.TimelinePoint
	for i, point := range points {
		if kept[i] {
			thinned = append(thinned, point)
		}
	}
	return thinned
}

func extremes(points []*v1.TimelinePoint, from, to int) (fewestAvailable, mostNodes int) {
	fewestAvailable, mostNodes = from, from
	for i := from; i < to; i++ {
		if points[i].GetAvailableNodeCount() < points[fewestAvailable].GetAvailableNodeCount() {
			fewestAvailable = i
		}
		if points[i].GetNodeCount() >= points[mostNodes].GetNodeCount() {
			mostNodes = i
		}
	}
	return fewestAvailable, mostNodes
}
