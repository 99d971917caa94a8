package asgemu

// SetBounds changes the group's minimum and maximum, and brings the desired capacity within them.
func (g *Group) SetBounds(least, most int) {
	g.s.mu.Lock()
	defer g.s.mu.Unlock()
	g.cfg.Min, g.cfg.Max, g.cfg.Desired = least, most, min(max(g.cfg.Desired, least), most)
}
