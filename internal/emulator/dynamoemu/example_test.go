package dynamoemu_test

import (
	"context"
	"fmt"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"

	"github.com/holdfast/holdfast/internal/awserr"
	"github.com/holdfast/holdfast/internal/emulator"
	"github.com/holdfast/holdfast/internal/emulator/dynamoemu"
	"github.com/holdfast/holdfast/internal/testground/testenv"
)

// The stores' contract test holds the emulator to what moto does.
func TestMain(m *testing.M) { testenv.Main(m) }

func Example() {
	cloud := emulator.New()
	defer cloud.Close()
	dynamoemu.New(cloud, "jobs")

	client := dynamodb.NewFromConfig(cloud.Config())
	for range 2 {
		_, err := client.PutItem(context.Background(), &dynamodb.PutItemInput{
			TableName:           aws.String("jobs"),
			Item:                map[string]types.AttributeValue{"id": &types.AttributeValueMemberS{Value: "7"}},
			ConditionExpression: aws.String("attribute_not_exists(id)"),
		})
		fmt.Printf("%q\n", awserr.Code(err))
	}
	// Output:
	// ""
	// "ConditionalCheckFailedException"
}
