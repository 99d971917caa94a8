package sqsemu

import "slices"

// backlog decides which messages a receive gets.
type backlog interface {
	// offer notes that m has become visible.
	offer(m *message)
	// remove notes that m has left the queue.
	remove(m *message)
	// next returns a message that may be delivered, or nil. previous is the last
	// one in the reply being filled, if any. The caller takes it out of Visible.
	next(previous *message) *message
}

// looseBacklog is a standard queue's: messages go out in the order they became visible.
type looseBacklog struct{ visible []*message }

func (b *looseBacklog) offer(m *message) {
	if !m.listed {
		m.listed, b.visible = true, append(b.visible, m)
	}
}

func (b *looseBacklog) remove(*message) {}

func (b *looseBacklog) next(*message) *message {
	for len(b.visible) > 0 {
		m := b.visible[0]
		m.listed, b.visible = false, b.visible[1:]
		if m.fate.State == Visible {
			return m
		}
	}
	return nil
}

// orderedBacklog is a FIFO queue's: a message is withheld while an earlier one
// of its group is held by somebody else.
type orderedBacklog struct {
	groups map[string]*group
	open   []*group // whose first message may be visible
}

type group struct{ messages []*message }

func (b *orderedBacklog) offer(m *message) {
	g := b.groups[m.GroupID]
	if g == nil {
		g = &group{}
		b.groups[m.GroupID] = g
	}
	if at, found := g.search(m); !found {
		g.messages = slices.Insert(g.messages, at, m)
	}
	if g.messages[0] == m {
		b.open = append(b.open, g)
	}
}

func (b *orderedBacklog) remove(m *message) {
	g := b.groups[m.GroupID]
	at, _ := g.search(m)
	g.messages = slices.Delete(g.messages, at, at+1)
	b.open = append(b.open, g)
}

func (b *orderedBacklog) next(previous *message) *message {
	if previous != nil { // a reply packs as much of one group as it can
		g := b.groups[previous.GroupID]
		if at, _ := g.search(previous); at+1 < len(g.messages) && g.messages[at+1].fate.State == Visible {
			return g.messages[at+1]
		}
	}
	for len(b.open) > 0 {
		g := b.open[0]
		b.open = b.open[1:]
		if len(g.messages) > 0 && g.messages[0].fate.State == Visible {
			return g.messages[0]
		}
	}
	return nil
}

func (g *group) search(m *message) (int, bool) {
	return slices.BinarySearchFunc(g.messages, m, func(a, b *message) int { return a.number - b.number })
}
