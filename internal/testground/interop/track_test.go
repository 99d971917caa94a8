//go:build interop && unix

package interop_test

import (
	"bufio"
	"context"
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"
	"github.com/aws/aws-sdk-go-v2/service/sqs"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/internal/testground/manual"
	"github.com/holdfast/holdfast/internal/testground/storetest"
	"github.com/holdfast/holdfast/internal/trackstore"
	"github.com/holdfast/holdfast/worker"
	jobproducer "github.com/holdfast/holdfast/worker/producer"
	"github.com/holdfast/holdfast/worker/track"
	"github.com/holdfast/holdfast/worker/track/pgstore"
)

// dynamoTable makes the tracker's table, and returns the text that opens it.
func dynamoTable(t *testing.T, cfg aws.Config) string {
	_, err := dynamodb.NewFromConfig(cfg).CreateTable(t.Context(), &dynamodb.CreateTableInput{
		TableName: aws.String("holdfast-jobs"), BillingMode: types.BillingModePayPerRequest,
		AttributeDefinitions: []types.AttributeDefinition{{AttributeName: aws.String("id"), AttributeType: types.ScalarAttributeTypeS}},
		KeySchema:            []types.KeySchemaElement{{AttributeName: aws.String("id"), KeyType: types.KeyTypeHash}},
	})
	require.NoError(t, err)
	return "dynamodb:holdfast-jobs"
}

// postgresTable does the same on a new server.
func postgresTable(t *testing.T, _ aws.Config) string {
	url, db := postgres(t)
	_, err := db.ExecContext(t.Context(), pgstore.Schema)
	require.NoError(t, err)
	return url
}

func openStore(t *testing.T, spec string, cfg aws.Config) track.Store {
	store, err := trackstore.Open(spec, cfg)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, store.Close()) })
	return store
}

func TestMotosDynamoDBKeepsTheStoresContract(t *testing.T) {
	t.Parallel()
	cfg := moto(t)
	storetest.Run(t, openStore(t, dynamoTable(t, cfg), cfg))
}

func TestPostgreSQLKeepsTheStoresContract(t *testing.T) {
	t.Parallel()
	url, db := postgres(t)
	store, page := openStore(t, url, aws.Config{}), manual.Read(t, "docs/tracking.md")
	execute := func(t *testing.T, statement string) int64 {
		result, err := db.ExecContext(t.Context(), statement)
		require.NoError(t, err)
		rows, err := result.RowsAffected()
		require.NoError(t, err)
		return rows
	}

	_, err := store.Load(t.Context(), "k")
	assert.ErrorContains(t, err, "the table holdfast_jobs does not exist")
	_, err = openStore(t, strings.Replace(url, "hunter2", "hunter3", 1), aws.Config{}).Load(t.Context(), "k")
	require.ErrorContains(t, err, "password authentication failed")
	assert.NotContains(t, err.Error(), "hunter")

	assert.Contains(t, page.Code(t, "CREATE TABLE"), pgstore.Schema)
	execute(t, pgstore.Schema)
	storetest.Run(t, store)

	t.Run("the manual's DELETE takes only expired rows", func(t *testing.T) {
		require.NoError(t, store.Save(t.Context(), "old", track.Record{Version: 1, Data: []byte("{}"), Expires: time.Now().Add(-time.Minute)}))
		assert.EqualValues(t, 1, execute(t, page.Code(t, "DELETE FROM")))
	})

	t.Run("a serialization failure is a conflict", func(t *testing.T) {
		rival, err := db.BeginTx(t.Context(), nil)
		require.NoError(t, err)
		_, err = rival.ExecContext(t.Context(), `INSERT INTO holdfast_jobs VALUES ('contested', 1, '{}', now())`)
		require.NoError(t, err)
		strict, saved := openStore(t, url+"&default_transaction_isolation=serializable", aws.Config{}), make(chan error, 1)
		go func() { saved <- strict.Save(t.Context(), "contested", track.Record{Version: 1, Data: []byte("{}")}) }()
		require.Eventually(t, func() bool { return execute(t, `SELECT FROM pg_locks WHERE NOT granted`) > 0 }, patience, 10*time.Millisecond)
		require.NoError(t, rival.Commit())
		assert.ErrorIs(t, <-saved, track.ErrConflict)
	})
}

// The variables that make this test program a tracked worker.
const workerStore, workerEndpoint = "TRACKED_WORKER_STORE", "TRACKED_WORKER_ENDPOINT"

// lastStep ends a job of 20 s, in steps of a tenth of a second.
const lastStep = 200

var shortClaim = track.Config{Name: "jobs", Claim: time.Minute}

// runTrackedWorker prints each step that it has done, until it is killed.
func runTrackedWorker(t *testing.T) {
	cfg := loadConfig(t, os.Getenv(workerEndpoint))
	tracker, err := track.New(openStore(t, os.Getenv(workerStore), cfg), shortClaim)
	require.NoError(t, err)
	w, err := worker.New(sqs.NewFromConfig(cfg), tracker.Handler(func(ctx context.Context, m *worker.Message) error {
		done, _ := strconv.Atoi(string(m.Checkpoint))
		for step := done + 1; step <= lastStep; step++ {
			time.Sleep(100 * time.Millisecond)
			worker.Note(ctx, strconv.Itoa(step))
			if err := worker.Checkpoint(ctx, []byte(strconv.Itoa(step))); err != nil {
				return err
			}
			fmt.Println(step)
		}
		return nil
	}), worker.Config{Queue: "jobs.fifo", MinLease: 20 * time.Second})
	require.NoError(t, err)
	ctx, cancel := context.WithTimeout(t.Context(), 4*patience)
	defer cancel()
	require.NoError(t, w.Run(ctx))
}

// startTrackedWorker returns a function that waits for the process's next step, and one that kills it.
func startTrackedWorker(t *testing.T, store string, cfg aws.Config) (nextStep func() int, kill func()) {
	cmd := exec.Command(os.Args[0], "-test.run=^TestAJobResumesAfterItsProcessIsKilled$")
	cmd.Env, cmd.Stderr = append(os.Environ(), workerStore+"="+store, workerEndpoint+"="+*cfg.BaseEndpoint), t.Output()
	stdout, err := cmd.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())
	kill = func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait() // which reports the kill
	}
	t.Cleanup(kill)
	lines := bufio.NewScanner(stdout)
	return func() int {
		require.True(t, lines.Scan(), "the worker has ended")
		step, err := strconv.Atoi(lines.Text())
		require.NoError(t, err)
		return step
	}, kill
}

func TestAJobResumesAfterItsProcessIsKilled(t *testing.T) {
	if os.Getenv(workerStore) != "" {
		runTrackedWorker(t)
		return
	}
	t.Parallel()
	for name, table := range map[string]func(*testing.T, aws.Config) string{"DynamoDB": dynamoTable, "PostgreSQL": postgresTable} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			cfg := moto(t)
			client, store := sqs.NewFromConfig(cfg), table(t, cfg)
			queue := (&probe{client, t, "jobs"}).queue(".fifo", nil) // where only the store can carry a checkpoint
			tracker, err := track.New(openStore(t, store, cfg), shortClaim)
			require.NoError(t, err)
			job := func() track.Job {
				job, err := tracker.Job(t.Context(), "7")
				assert.NoError(t, err)
				return job
			}
			jobs, err := jobproducer.New(client, "jobs.fifo")
			require.NoError(t, err)
			_, err = jobs.Send(t.Context(), jobproducer.Job{Key: "7", Body: "report", GroupID: "reports"})
			require.NoError(t, err)

			nextStep, kill := startTrackedWorker(t, store, cfg)
			reached := nextStep()
			for reached < lastStep*3/4 {
				reached = nextStep()
			}
			kill()
			saved := job()
			require.Equal(t, track.Running, saved.State)

			nextStep, _ = startTrackedWorker(t, store, cfg)
			resumed := nextStep()
			t.Logf("killed after step %d, and resumed at step %d", reached, resumed)
			assert.Greater(t, resumed, 1)
			assert.GreaterOrEqual(t, time.Since(saved.Updated), shortClaim.Claim)
			require.Eventually(t, func() bool { return queue.depth() == "0 visible, 0 in flight" }, patience, 200*time.Millisecond)
			assert.Equal(t, track.Done, job().State)
			assert.Equal(t, 2, job().Runs)
		})
	}
}
