package endpoints

import (
	"container/list"
	"sync/atomic"
)

// fairQueue is the order in which members are reconciled. Withdrawals go first, and in each of its two
// lanes the namespaces take turns. It is a workqueue.Queue, so the work queue's lock guards it.
type fairQueue struct {
	isUrgent         func(member) bool
	urgent, ordinary lane
}

func (q *fairQueue) Push(m member) {
	if q.isUrgent(m) {
		q.urgent.push(m)
	} else {
		q.ordinary.push(m)
	}
}

// Touch takes a member that has changed again while it waited.
func (q *fairQueue) Touch(m member) {
	if q.ordinary.places[m] != nil && q.isUrgent(m) {
		q.ordinary.remove(m)
		q.urgent.push(m)
	}
}

func (q *fairQueue) Pop() member {
	if q.urgentLen() > 0 {
		return q.urgent.pop()
	}
	return q.ordinary.pop()
}

func (q *fairQueue) Len() int { return q.urgentLen() + int(q.ordinary.length.Load()) }

// urgentLen may be called without the lock.
func (q *fairQueue) urgentLen() int { return int(q.urgent.length.Load()) }

// lane has a line of members for each namespace, and serves the lines in turn.
type lane struct {
	turns  list.List                // of lines, each a *list.List of members that is never empty
	lines  map[string]*list.Element // a namespace's element of turns
	places map[member]*list.Element // a member's element of its line
	length atomic.Int64
}

func (l *lane) push(m member) {
	if l.lines == nil {
		l.lines, l.places = map[string]*list.Element{}, map[member]*list.Element{}
	}
	if l.lines[m.Namespace] == nil {
		l.lines[m.Namespace] = l.turns.PushBack(list.New())
	}
	l.places[m] = l.lines[m.Namespace].Value.(*list.List).PushBack(m)
	l.length.Add(1)
}

func (l *lane) pop() member {
	turn := l.turns.Front()
	l.turns.MoveToBack(turn)
	m := turn.Value.(*list.List).Front().Value.(member)
	l.remove(m)
	return m
}

func (l *lane) remove(m member) {
	turn := l.lines[m.Namespace]
	line := turn.Value.(*list.List)
	line.Remove(l.places[m])
	delete(l.places, m)
	l.length.Add(-1)
	if line.Len() == 0 {
		l.turns.Remove(turn)
		delete(l.lines, m.Namespace)
	}
}
