package main

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"

	cliflag "github.com/holdfast/holdfast/internal/flags"
	"github.com/holdfast/holdfast/internal/queueref"
	"github.com/holdfast/holdfast/internal/setting"
)

// queue is one item of -queue.
type queue struct {
	text     string // its URL, name or ARN, as typed
	ref      queueref.Ref
	priority int
	maxJobs  int // its cap, or zero for none
}

func parseQueues(text string) (queues []queue, _ error) {
	items, err := setting.Queues(text)
	if err != nil {
		return nil, err
	}
	for _, item := range items {
		q, err := parseQueue(item)
		switch {
		case err != nil:
			return nil, err
		case slices.Contains(queues, q):
		case slices.ContainsFunc(queues, func(other queue) bool { return other.ref.Name == q.ref.Name }):
			return nil, fmt.Errorf("it has two queues named %s, which jobs, logs and metrics could not tell apart", q.ref.Name)
		default:
			queues = append(queues, q)
		}
	}
	return queues, nil
}

func parseQueue(item setting.Queue) (q queue, err error) {
	q.text = item.Text
	if q.ref, err = queueref.Parse(item.Text); err != nil {
		return q, err
	}
	for _, key := range slices.Sorted(maps.Keys(item.Options)) {
		switch value := item.Options[key]; key {
		case "cap":
			q.maxJobs, err = cliflag.AtLeast(1)(value)
		case "priority":
			if q.priority, err = strconv.Atoi(value); err != nil {
				err = errors.New("want a whole number, where higher goes first")
			}
		default:
			err = errors.New("the options are priority and cap")
		}
		if err != nil {
			return q, fmt.Errorf("the option %.100q of %s: %w", key, q.ref.Name, err)
		}
	}
	return q, nil
}
