// Package queueref reads the three ways in which people name an SQS queue.
package queueref

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/sqs"

	"github.com/holdfast/holdfast/internal/awserr"
)

const (
	maxName = 80   // SQS's limit, the .fifo suffix included
	maxText = 2048 // far beyond any queue's URL or ARN
)

var (
	namePattern    = regexp.MustCompile(`^[A-Za-z0-9_-]+(\.fifo)?$`)
	accountPattern = regexp.MustCompile(`^[0-9]{12}$`)
)

// Ref names a queue. Name is always set, and the rest where the text gave it.
type Ref struct {
	Name, URL, Account, Region string
}

// Parse reads a queue's URL, name or ARN. It ignores surrounding space, and
// letter case everywhere but in the name, where SQS tells cases apart.
func Parse(text string) (Ref, error) {
	text = strings.TrimSpace(text)
	ref, err := Ref{Name: text}, error(nil)
	switch {
	case text == "":
		return Ref{}, errors.New("is empty: give the queue's URL, name or ARN")
	case len(text) > maxText:
		return Ref{}, fmt.Errorf("is %d bytes long: give the queue's URL, name or ARN", len(text))
	case strings.HasPrefix(strings.ToLower(text), "arn:"):
		ref, err = parseARN(text)
	case strings.Contains(text, "/"):
		ref, err = parseURL(text)
	}
	if err != nil {
		return Ref{}, err
	}
	if len(ref.Name) > maxName || !namePattern.MatchString(ref.Name) {
		return Ref{}, fmt.Errorf("%q is not a queue name: use up to %d letters, digits, hyphens and underscores, with .fifo in lower case at the end of a FIFO queue's", ref.Name, maxName)
	}
	return ref, nil
}

func parseARN(text string) (Ref, error) {
	parts := strings.Split(text, ":")
	if len(parts) != 6 || !strings.EqualFold(parts[2], "sqs") || parts[3] == "" || !accountPattern.MatchString(parts[4]) {
		return Ref{}, fmt.Errorf("%q is not a queue's ARN: want arn:aws:sqs:REGION:ACCOUNT:NAME", text)
	}
	return Ref{Name: parts[5], Account: parts[4], Region: strings.ToLower(parts[3])}, nil
}

func parseURL(text string) (Ref, error) {
	u, err := url.Parse(strings.TrimRight(text, "/"))
	if err != nil || u.Scheme != "https" && u.Scheme != "http" || u.Host == "" || u.Path == "" || u.RawQuery+u.Fragment != "" {
		return Ref{}, fmt.Errorf("%q is not a queue's URL: want https://sqs.REGION.amazonaws.com/ACCOUNT/NAME", text)
	}
	u.Host = strings.ToLower(u.Host)
	path := strings.Split(u.Path, "/")
	ref := Ref{Name: path[len(path)-1], URL: u.String(), Region: parseHost(u.Hostname()).region}
	if account := path[len(path)-2]; accountPattern.MatchString(account) {
		ref.Account = account
	}
	return ref, nil
}

// FIFO reports whether the queue is a FIFO queue, which SQS makes plain in its name.
func (r Ref) FIFO() bool { return strings.HasSuffix(r.Name, ".fifo") }

// InRegion is a call option that sends the call to the queue's Region, if that
// is known. The client's own Region might hold another queue of the same name.
func (r Ref) InRegion(o *sqs.Options) { o.Region = cmp.Or(r.Region, o.Region) }

// Finder is the part of the SQS client that finds a queue by name.
type Finder interface {
	GetQueueUrl(context.Context, *sqs.GetQueueUrlInput, ...func(*sqs.Options)) (*sqs.GetQueueUrlOutput, error)
}

// Resolve returns the queue's URL, and asks SQS only if r has none.
func (r Ref) Resolve(ctx context.Context, client Finder, opts ...func(*sqs.Options)) (string, error) {
	if r.URL != "" {
		return r.URL, nil
	}
	in := &sqs.GetQueueUrlInput{QueueName: &r.Name}
	if r.Account != "" {
		in.QueueOwnerAWSAccountId = &r.Account
	}
	out, err := client.GetQueueUrl(ctx, in, append([]func(*sqs.Options){r.InRegion}, opts...)...)
	if err != nil {
		return "", r.Explain("sqs:GetQueueUrl", err)
	}
	if out == nil || aws.ToString(out.QueueUrl) == "" {
		return "", fmt.Errorf("queue %q: sqs:GetQueueUrl answered without a URL", r.Name)
	}
	return *out.QueueUrl, nil
}

// Explain adds the queue, the IAM action and any known cure to a failed call's error.
func (r Ref) Explain(action string, err error) error {
	if awserr.NoQueue(err) {
		return fmt.Errorf("queue %q does not exist: check its letter case, Region and account, and that the role may call %s on it: %w", r.Name, action, err)
	}
	return fmt.Errorf("queue %q: %w", r.Name, awserr.Explain(action, err))
}
