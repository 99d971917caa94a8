// Package awscall makes SDK calls that end in time, and whose errors name the IAM action.
package awscall

import (
	"context"
	"time"

	"github.com/holdfast/holdfast/internal/awserr"
)

// Timeout leaves room for the SDK's retries of a throttle, and costs a
// scaler no more than one reading when a call hangs.
const Timeout = 10 * time.Second

// Do makes one SDK call with a deadline, and names its IAM action if it fails.
func Do[In, Out, Option any](ctx context.Context, action string, op func(context.Context, *In, ...Option) (*Out, error), in *In) (*Out, error) {
	ctx, cancel := context.WithTimeout(ctx, Timeout)
	defer cancel()
	out, err := op(ctx, in)
	return out, awserr.Explain(action, err)
}

// paginator is any of the SDK's.
type paginator[Page, Option any] interface {
	HasMorePages() bool
	NextPage(context.Context, ...Option) (*Page, error)
}

// Collect is [Do] for a listing. It returns the items of every page.
func Collect[Page, Option, Item any](ctx context.Context, action string, pages paginator[Page, Option], items func(*Page) []Item) ([]Item, error) {
	ctx, cancel := context.WithTimeout(ctx, Timeout)
	defer cancel()
	var all []Item
	for pages.HasMorePages() {
		page, err := pages.NextPage(ctx)
		if err != nil {
			return nil, awserr.Explain(action, err)
		}
		all = append(all, items(page)...)
	}
	return all, nil
}
