package group

// LossBraked reports whether the provider lacks so many machines that it is probably looking in the wrong place.
func (g *Group) LossBraked() bool { return g.Any(g.lossBrakeHolds) }

func (g *Group) lossBrakeHolds(n *Node) bool {
	return n.Missing.GetBrake() != "" && !g.OverridesLossBrake(n)
}

// OverridesLossBrake reports whether the node's machine may be taken for gone, however many others are missing.
func (g *Group) OverridesLossBrake(n *Node) bool {
	return n.LossAccepted || n.ReplacementRequested || g.Deletion.GetForce()
}

// acceptLoss lifts the brake from the machines that it holds now, and from no others.
func (d *Draft) acceptLoss() {
	for _, n := range d.Select(d.lossBrakeHolds) {
		d.edit(n, func(n *Node) { n.LossAccepted = true })
	}
}

// machineFound has a machine that was given up drained after all, since its pods were not waited for.
func (n *Node) machineFound() {
	if n.Missing, n.LossAccepted = nil, false; n.MachineLost() {
		n.Machine, n.Preempted, n.Drain, n.Stall = MachineRunning, false, Drain{Again: true}, ""
	}
}
