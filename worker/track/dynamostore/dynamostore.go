// Package dynamostore keeps a tracker's records in a DynamoDB table.
//
// The table's partition key is the string id, and it has no sort key. Turn on time
// to live for the attribute expires. The store needs dynamodb:GetItem and dynamodb:PutItem.
package dynamostore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/arn"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"

	"github.com/holdfast/holdfast/internal/awserr"
	"github.com/holdfast/holdfast/internal/connpool"
	"github.com/holdfast/holdfast/worker/track"
)

// Client is the part of [*dynamodb.Client] that the store uses.
type Client interface {
	GetItem(context.Context, *dynamodb.GetItemInput, ...func(*dynamodb.Options)) (*dynamodb.GetItemOutput, error)
	PutItem(context.Context, *dynamodb.PutItemInput, ...func(*dynamodb.Options)) (*dynamodb.PutItemOutput, error)
}

// New returns a store in the table with the given name or ARN. It calls nothing.
func New(client Client, table string) track.Store {
	table = strings.TrimSpace(table)
	parsed, _ := arn.Parse(table) // a name has no Region
	return &store{client: client, table: table, region: parsed.Region}
}

type store struct {
	client        Client
	table, region string
	pool          connpool.Pool
}

type item = map[string]types.AttributeValue

func (s *store) Load(ctx context.Context, key string) (track.Record, error) {
	out, err := s.client.GetItem(ctx, &dynamodb.GetItemInput{TableName: &s.table, Key: item{"id": text(key)}, ConsistentRead: aws.Bool(true)}, s.options)
	if err != nil {
		return track.Record{}, s.explain("dynamodb:GetItem", err)
	}
	if len(out.Item) == 0 {
		return track.Record{}, nil
	}
	version, hasVersion := readNumber(out.Item["version"])
	data, hasData := out.Item["data"].(*types.AttributeValueMemberS)
	if !hasVersion || version < 1 || !hasData {
		// An error would pass for an outage. This is a garbled record, which fails only its own job.
		return track.Record{Version: max(version, 1)}, nil
	}
	r := track.Record{Version: version, Data: []byte(data.Value)}
	if expires, ok := readNumber(out.Item["expires"]); ok {
		r.Expires = time.Unix(expires, 0)
	}
	return r, nil
}

func (s *store) Save(ctx context.Context, key string, r track.Record) error {
	in := &dynamodb.PutItemInput{
		TableName:           &s.table,
		Item:                item{"id": text(key), "version": number(r.Version), "data": text(string(r.Data)), "expires": number(r.Expires.Unix())},
		ConditionExpression: aws.String("attribute_not_exists(id)"),
	}
	if r.Version != 1 {
		in.ConditionExpression, in.ExpressionAttributeValues = aws.String("version = :previous"), item{":previous": number(r.Version - 1)}
	}
	_, err := s.client.PutItem(ctx, in, s.options)
	if _, conflict := errors.AsType[*types.ConditionalCheckFailedException](err); conflict {
		return track.ErrConflict
	}
	return s.explain("dynamodb:PutItem", err)
}

// options sends a call to the table's Region, through the store's pool.
func (s *store) options(o *dynamodb.Options) {
	o.Region, o.HTTPClient = cmp.Or(s.region, o.Region), s.pool.For(o.HTTPClient)
}

func (s *store) explain(action string, err error) error {
	if err == nil {
		return nil
	}
	switch awserr.Code(err) {
	case "ResourceNotFoundException":
		return fmt.Errorf("table %q does not exist: check its letter case, Region and account: %w", s.table, err)
	case "ValidationException":
		return fmt.Errorf("table %q: check that its only key is the string id: %w", s.table, err)
	}
	return fmt.Errorf("table %q: %w", s.table, awserr.Explain(action, err))
}

func text(s string) types.AttributeValue { return &types.AttributeValueMemberS{Value: s} }

func number(n int64) types.AttributeValue {
	return &types.AttributeValueMemberN{Value: strconv.FormatInt(n, 10)}
}

func readNumber(v types.AttributeValue) (_ int64, ok bool) {
	digits, ok := v.(*types.AttributeValueMemberN)
	if !ok {
		return 0, false
	}
	n, err := strconv.ParseInt(digits.Value, 10, 64)
	return n, err == nil
}
