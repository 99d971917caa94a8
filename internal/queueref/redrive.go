package queueref

import (
	"encoding/json"
	"fmt"
	"path"
	"strconv"
	"strings"
)

// ParseRedrivePolicy reads a queue's attribute of that name. Both results are zero if it is empty.
// deadLetters has no Region, since it is always in the queue's own.
func ParseRedrivePolicy(text string) (maxReceives int, deadLetters Ref, err error) {
	if text == "" {
		return 0, Ref{}, nil
	}
	var policy struct {
		MaxReceiveCount     json.Number // quoted or not, as its author wrote it
		DeadLetterTargetARN string
	}
	if err = json.Unmarshal([]byte(text), &policy); err == nil {
		maxReceives, err = strconv.Atoi(policy.MaxReceiveCount.String())
	}
	if err != nil {
		return 0, Ref{}, fmt.Errorf("reading its RedrivePolicy: %w", err)
	}
	// Other servers' ARNs have other kinds of account, and still end in the name.
	arn := policy.DeadLetterTargetARN
	parsed, _ := parseARN(arn)
	return maxReceives, Ref{Name: arn[strings.LastIndex(arn, ":")+1:], Account: parsed.Account}, nil
}

// URLBeside returns r's URL, given that of another queue in its account and Region, or "" if that does
// not have AWS's form. There the URL ends in ACCOUNT/NAME, so the role needs no sqs:GetQueueUrl.
func (r Ref) URLBeside(other string) string {
	if folder, _ := path.Split(other); path.Base(folder) == r.Account {
		return folder + r.Name
	}
	return ""
}
