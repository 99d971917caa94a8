package dynamostore_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"net/http"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/internal/emulator"
	"github.com/holdfast/holdfast/internal/emulator/dynamoemu"
	"github.com/holdfast/holdfast/internal/testground/storetest"
	"github.com/holdfast/holdfast/internal/testground/testenv"
	"github.com/holdfast/holdfast/worker/track"
	"github.com/holdfast/holdfast/worker/track/dynamostore"
)

func TestMain(m *testing.M) { testenv.Main(m) }

// account has the table holdfast-jobs.
func account() (*emulator.Cloud, *dynamodb.Client) {
	cloud := emulator.New()
	dynamoemu.New(cloud, "holdfast-jobs")
	return cloud, dynamodb.NewFromConfig(cloud.Config())
}

func Example() {
	_, client := account() // in a program: dynamodb.NewFromConfig(cfg)
	tracker, err := track.New(dynamostore.New(client, "holdfast-jobs"), track.Config{Name: "reports"})
	if err != nil {
		log.Fatal(err)
	}
	job, err := tracker.Job(context.Background(), "report-7")
	fmt.Println(job.State, err)
	// Output: unknown <nil>
}

func TestTheStoreKeepsTheContract(t *testing.T) {
	_, client := account()
	storetest.Run(t, dynamostore.New(client, "holdfast-jobs"))
}

func TestTheItemHasTheStoredFormat(t *testing.T) {
	_, client := account()
	r := track.Record{Version: 1, Data: []byte("{}"), Expires: time.Unix(1_800_000_000, 0)}
	require.NoError(t, dynamostore.New(client, "holdfast-jobs").Save(t.Context(), "reports/7", r))

	id := &types.AttributeValueMemberS{Value: "reports/7"}
	out, err := client.GetItem(t.Context(), &dynamodb.GetItemInput{TableName: aws.String("holdfast-jobs"), Key: map[string]types.AttributeValue{"id": id}})
	require.NoError(t, err)
	assert.Equal(t, map[string]types.AttributeValue{
		"id":      id,
		"version": &types.AttributeValueMemberN{Value: "1"},
		"data":    &types.AttributeValueMemberS{Value: "{}"},
		"expires": &types.AttributeValueMemberN{Value: "1800000000"},
	}, out.Item)
}

func TestAnItemOfAnotherShapeIsGarbledAndNoOutage(t *testing.T) {
	_, client := account()
	item := map[string]types.AttributeValue{"id": &types.AttributeValueMemberS{Value: "reports/7"}}
	_, err := client.PutItem(t.Context(), &dynamodb.PutItemInput{TableName: aws.String("holdfast-jobs"), Item: item})
	require.NoError(t, err)
	tracker, err := track.New(dynamostore.New(client, "holdfast-jobs"), track.Config{Name: "reports"})
	require.NoError(t, err)
	assert.ErrorContains(t, tracker.Cancel(t.Context(), "7"), "garbled")
}

func TestErrorsNameTheCure(t *testing.T) {
	cloud, client := account()
	_, err := dynamostore.New(client, "missing").Load(t.Context(), "k")
	assert.ErrorContains(t, err, `table "missing" does not exist`)

	cloud.Deny("dynamodb:PutItem")
	err = dynamostore.New(client, "holdfast-jobs").Save(t.Context(), "k", track.Record{Version: 1})
	assert.ErrorContains(t, err, "allow dynamodb:PutItem")
}

// spy records a read in place of making it.
type spy struct {
	dynamostore.Client
	in      *dynamodb.GetItemInput
	options dynamodb.Options
}

func (s *spy) GetItem(_ context.Context, in *dynamodb.GetItemInput, opts ...func(*dynamodb.Options)) (*dynamodb.GetItemOutput, error) {
	s.in = in
	for _, opt := range opts {
		opt(&s.options)
	}
	return nil, errors.ErrUnsupported
}

func TestAReadIsConsistentAndGoesToTheTablesRegion(t *testing.T) {
	for table, region := range map[string]string{"jobs": "us-east-1", "arn:aws:dynamodb:eu-west-1:123456789012:table/jobs": "eu-west-1"} {
		client := &spy{options: dynamodb.Options{Region: "us-east-1"}}
		_, err := dynamostore.New(client, table).Load(t.Context(), "k")
		require.ErrorIs(t, err, errors.ErrUnsupported)
		assert.True(t, aws.ToBool(client.in.ConsistentRead))
		assert.Equal(t, region, client.options.Region)
	}
}

func TestOnlyTheStockPoolOfConnectionsIsReplaced(t *testing.T) {
	stock := awshttp.NewBuildableClient()
	own := stock.WithTransportOptions(func(t *http.Transport) { t.MaxIdleConnsPerHost = 3 })
	for given, stays := range map[*awshttp.BuildableClient]bool{stock: false, own: true} {
		client := &spy{options: dynamodb.Options{HTTPClient: given}}
		_, err := dynamostore.New(client, "jobs").Load(t.Context(), "k")
		require.ErrorIs(t, err, errors.ErrUnsupported)
		assert.Equal(t, stays, client.options.HTTPClient == given)
	}
}
