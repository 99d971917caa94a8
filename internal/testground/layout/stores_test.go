package layout_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestAUserLinksOnlyTheStoreThatTheyImport(t *testing.T) {
	const dynamo, pgx = sdk + "/service/dynamodb\n", "github.com/jackc/"
	deps := func(packages ...string) string {
		return command(t, root, nil, "go", append([]string{"list", "-deps"}, packages...)...)
	}
	neither := deps("./worker/track", "./worker/producer", "./worker/adapt", "./worker/workertest", "./worker/fleettest")
	for _, heavy := range []string{dynamo, pgx, "database/sql\n"} {
		assert.NotContains(t, neither, heavy)
	}

	withDynamo, withPostgres := deps("./worker/track/dynamostore"), deps("./worker/track/pgstore")
	assert.Contains(t, withDynamo, dynamo)
	assert.NotContains(t, withPostgres, dynamo)
	assert.NotContains(t, withDynamo+withPostgres, pgx, "the user picks the driver")
}
