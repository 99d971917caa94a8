package scaling

import (
	"context"
	"time"

	"github.com/holdfast/holdfast/internal/awserr"
)

// callTimeout leaves room for the SDK's retries of a throttle, and costs a
// scaler no more than one reading when a call hangs.
const callTimeout = 10 * time.Second

// call makes one SDK call with a deadline, and names its IAM action if it fails.
func call[In, Out, Option any](ctx context.Context, action string, op func(context.Context, *In, ...Option) (*Out, error), in *In) (*Out, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	out, err := op(ctx, in)
	return out, awserr.Explain(action, err)
}

// paginator is any of the SDK's.
type paginator[Page, Option any] interface {
	HasMorePages() bool
	NextPage(context.Context, ...Option) (*Page, error)
}

// collect is call for a listing. It returns the items of every page.
func collect[Page, Option, Item any](ctx context.Context, action string, pages paginator[Page, Option], items func(*Page) []Item) ([]Item, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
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
