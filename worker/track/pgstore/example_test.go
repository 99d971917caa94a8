package pgstore_test

import (
	"database/sql"
	"fmt"
	"log"
	"testing"

	_ "github.com/jackc/pgx/v5/stdlib"

	"github.com/holdfast/holdfast/internal/testground/testenv"
	"github.com/holdfast/holdfast/worker/track"
	"github.com/holdfast/holdfast/worker/track/pgstore"
)

// `make interop` tests the store on a real server.
func TestMain(m *testing.M) { testenv.Main(m) }

func Example() {
	db, err := sql.Open("pgx", "postgres://holdfast@127.0.0.1:1/app") // a pool of the store's own
	if err != nil {
		log.Fatal(err)
	}
	defer db.Close()
	db.SetMaxOpenConns(4)

	_, err = track.New(pgstore.New(db), track.Config{Name: "reports"})
	fmt.Println(err, db.Stats().OpenConnections)
	// Output: <nil> 0
}

func ExampleSchema() {
	fmt.Println(pgstore.Schema)
	// Output:
	// CREATE TABLE IF NOT EXISTS holdfast_jobs (
	// 	id      text PRIMARY KEY,
	// 	version bigint NOT NULL,
	// 	data    text NOT NULL,
	// 	expires timestamptz NOT NULL
	// )
}
