// Package pgstore keeps a tracker's records in PostgreSQL, through any [database/sql] driver.
//
// Create the table with [Schema]. The store needs SELECT, INSERT and UPDATE on it.
// PostgreSQL deletes nothing by itself, so run this about once a day:
//
//	DELETE FROM holdfast_jobs WHERE expires < now()
package pgstore

import (
	"context"
	"database/sql"
	"errors"
	"fmt"

	"github.com/holdfast/holdfast/worker/track"
)

// Schema creates the table. Run it in a migration, and not as each worker starts:
// PostgreSQL can fail one of two that run at once.
const Schema = `CREATE TABLE IF NOT EXISTS holdfast_jobs (
	id      text PRIMARY KEY,
	version bigint NOT NULL,
	data    text NOT NULL,
	expires timestamptz NOT NULL
)`

// The column data is text, since jsonb refuses the \u0000 that a note may hold.
const (
	load   = `SELECT version, data, expires FROM holdfast_jobs WHERE id = $1`
	insert = `INSERT INTO holdfast_jobs (id, version, data, expires) VALUES ($1, $2, $3, $4) ON CONFLICT (id) DO NOTHING`
	update = `UPDATE holdfast_jobs SET version = $2, data = $3, expires = $4 WHERE id = $1 AND version = $2::bigint - 1`
)

// Codes from the manual's appendix "PostgreSQL Error Codes".
const (
	serializationFailure = "40001" // how a conflict shows above the isolation level READ COMMITTED
	undefinedTable       = "42P01"
)

// New returns a store in the table holdfast_jobs. It calls nothing.
//
// db must reach the primary, and should be a pool of the store's own. Handlers that
// fill a shared pool keep the claims from being saved, and are cancelled for it.
func New(db *sql.DB) track.Store { return store{db} }

type store struct{ db *sql.DB }

func (s store) Load(ctx context.Context, key string) (r track.Record, _ error) {
	switch err := s.db.QueryRowContext(ctx, load, key).Scan(&r.Version, &r.Data, &r.Expires); {
	case errors.Is(err, sql.ErrNoRows):
		return track.Record{}, nil
	case err != nil:
		return track.Record{}, explain(err)
	}
	return r, nil
}

func (s store) Save(ctx context.Context, key string, r track.Record) error {
	statement := update
	if r.Version == 1 {
		statement = insert
	}
	var rows int64
	result, err := s.db.ExecContext(ctx, statement, key, r.Version, string(r.Data), r.Expires)
	if err == nil {
		rows, err = result.RowsAffected()
	}
	switch {
	case err != nil && sqlState(err) != serializationFailure:
		return explain(err)
	case rows == 0:
		return track.ErrConflict
	}
	return nil
}

func explain(err error) error {
	if sqlState(err) == undefinedTable {
		return fmt.Errorf("the table holdfast_jobs does not exist: create it as docs/tracking.md shows: %w", err)
	}
	return fmt.Errorf("table holdfast_jobs: %w", err)
}

// stateError is a server's error, from pgx or lib/pq.
type stateError interface {
	error
	SQLState() string
}

func sqlState(err error) string {
	if e, ok := errors.AsType[stateError](err); ok {
		return e.SQLState()
	}
	return ""
}
