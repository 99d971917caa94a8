// Package dynamoemu emulates as much of DynamoDB as the tracker's store uses: GetItem and
// PutItem, on tables whose only key is the string id. It does not import the SDK's client.
//
// Its rules are from the API reference's pages for those two calls. Every read is
// consistent, and time to live deletes nothing, which DynamoDB may also put off for days.
package dynamoemu

import (
	"bytes"
	"context"
	"encoding/json"
	"net/http"
	"path"
	"regexp"
	"sync"

	"github.com/holdfast/holdfast/internal/emulator"
)

// The two forms of condition that are understood.
var (
	notExists = regexp.MustCompile(`^attribute_not_exists\((\w+)\)$`)
	equals    = regexp.MustCompile(`^(\w+) = (:\w+)$`)
)

// item has each attribute's value as it came, such as {"S":"text"}.
type item map[string]json.RawMessage

// Service is DynamoDB in one account.
type Service struct {
	mu     sync.Mutex
	tables map[string]map[string]item
	open   bool // any table exists
}

// New mounts DynamoDB on cloud, with the given tables. If none is given, any table exists.
func New(cloud *emulator.Cloud, tables ...string) *Service {
	s := &Service{tables: map[string]map[string]item{}, open: len(tables) == 0}
	for _, name := range tables {
		s.tables[name] = map[string]item{}
	}
	api := cloud.MountJSON("dynamodb", "DynamoDB_20120810", "1.0")
	emulator.Handle(api, "GetItem", s.getItem)
	emulator.Handle(api, "PutItem", s.putItem)
	return s
}

type getInput struct {
	TableName string
	Key       item
}

type getOutput struct {
	Item item `json:",omitempty"`
}

func (s *Service) getItem(_ context.Context, in *getInput) (*getOutput, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	table, id, err := s.find(in.TableName, in.Key)
	return &getOutput{table[id]}, err
}

type putInput struct {
	TableName, ConditionExpression  string
	Item, ExpressionAttributeValues item
}

func (s *Service) putItem(_ context.Context, in *putInput) (*struct{}, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	table, id, err := s.find(in.TableName, in.Item)
	if err != nil {
		return nil, err
	}
	holds := true
	if m := notExists.FindStringSubmatch(in.ConditionExpression); m != nil {
		holds = table[id][m[1]] == nil
	} else if m := equals.FindStringSubmatch(in.ConditionExpression); m != nil && in.ExpressionAttributeValues[m[2]] != nil {
		holds = bytes.Equal(table[id][m[1]], in.ExpressionAttributeValues[m[2]])
	} else if in.ConditionExpression != "" {
		return nil, emulator.Errorf(http.StatusBadRequest, "ValidationException", "the emulator does not understand the condition %q", in.ConditionExpression)
	}
	if !holds {
		return nil, emulator.Errorf(http.StatusBadRequest, "ConditionalCheckFailedException", "The conditional request failed")
	}
	table[id] = in.Item
	return &struct{}{}, nil
}

// find returns a table by its name or ARN, and the id in key.
func (s *Service) find(name string, key item) (table map[string]item, id string, _ error) {
	if name = path.Base(name); s.open && s.tables[name] == nil {
		s.tables[name] = map[string]item{}
	}
	if table = s.tables[name]; table == nil {
		return nil, "", emulator.Errorf(http.StatusBadRequest, "ResourceNotFoundException", "Requested resource not found")
	}
	var value struct{ S string }
	if json.Unmarshal(key["id"], &value) != nil || value.S == "" {
		return nil, "", emulator.Errorf(http.StatusBadRequest, "ValidationException", "The provided key element does not match the schema")
	}
	return table, value.S, nil
}
