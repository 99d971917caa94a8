package setting

import (
	"fmt"
	"strings"
	"unicode"
)

// Queue is one queue of a list, with the options that follow it.
type Queue struct {
	// Text is the queue's URL, name or ARN, unchecked.
	Text string
	// Options has its keys in lower case.
	Options map[string]string
}

// List splits text at commas and spaces, and drops the quotes around each item.
func List(text string) []string {
	return strings.FieldsFunc(text, func(r rune) bool { return unicode.IsSpace(r) || strings.ContainsRune(`,"'`, r) })
}

// Queues reads a list such as "urgent,priority=1 bulk,cap=2", in which each option belongs to the queue before it.
func Queues(text string) ([]Queue, error) {
	var queues []Queue
	for _, item := range List(text) {
		key, value, isOption := strings.Cut(item, "=")
		if !isOption || strings.ContainsAny(key, "/:") { // a damaged URL or ARN is for the caller to explain
			queues = append(queues, Queue{Text: item, Options: map[string]string{}})
			continue
		}
		if len(queues) == 0 || key == "" || value == "" {
			return nil, fmt.Errorf("%.100q is out of place: write QUEUE,OPTION=VALUE with no space around the =", item)
		}
		last := queues[len(queues)-1]
		key = strings.ToLower(key)
		if _, repeated := last.Options[key]; repeated {
			return nil, fmt.Errorf("the queue %.100q has the option %.100q twice", last.Text, key)
		}
		last.Options[key] = value
	}
	return queues, nil
}
