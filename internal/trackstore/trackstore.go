// Package trackstore opens the tracker's store that a command's -track flag names.
package trackstore

import (
	"database/sql"
	"errors"
	"fmt"
	"net"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"

	"github.com/holdfast/holdfast/worker/track"
	"github.com/holdfast/holdfast/worker/track/dynamostore"
	"github.com/holdfast/holdfast/worker/track/pgstore"
)

const (
	// maxConnections serves thousands of short statements a second, and lets a fleet fit in a server's limit.
	maxConnections = 4
	// maxConnectionAge makes the pool follow a failover that leaves the old server up as a replica.
	maxConnectionAge = time.Minute
)

// tablePattern is DynamoDB's rule for a table's name, with or without the rest of its ARN.
var tablePattern = regexp.MustCompile(`^(arn:[a-z-]+:dynamodb:[a-z0-9-]+:\d{12}:table/)?[\w.-]{3,255}$`)

// Store is an open store.
type Store struct {
	track.Store
	name string
	db   *sql.DB // nil for DynamoDB
}

// Open opens dynamodb:TABLE, a table's ARN, or a postgres:// URL. Only DynamoDB uses cfg.
// Open calls nothing. No error quotes spec, which may hold a password: nor may the caller's.
func Open(spec string, cfg aws.Config) (*Store, error) {
	spec = strings.TrimSpace(spec)
	scheme, rest, _ := strings.Cut(spec, ":")
	switch strings.ToLower(scheme) {
	case "dynamodb":
		return openDynamoDB(strings.TrimPrefix(strings.TrimSpace(rest), "//"), cfg)
	case "arn":
		return openDynamoDB(spec, cfg)
	case "postgres", "postgresql":
		if address, ok := strings.CutPrefix(rest, "//"); ok {
			return openPostgres(address)
		}
	}
	return nil, errors.New("the store must be dynamodb:TABLE or postgres://USER:PASSWORD@HOST/DATABASE")
}

func openDynamoDB(table string, cfg aws.Config) (*Store, error) {
	if !tablePattern.MatchString(table) {
		return nil, errors.New("the DynamoDB table must be a table's ARN, or a name of 3 to 255 letters, digits, dots, hyphens and underscores")
	}
	return &Store{Store: dynamostore.New(dynamodb.NewFromConfig(cfg), table), name: "dynamodb:" + table}, nil
}

func openPostgres(address string) (*Store, error) {
	// Part of a password that is not encoded would be taken for the host or the database, which errors name.
	if at := strings.LastIndex(address, "@"); at >= 0 && strings.ContainsAny(address[:at], "@/?#") {
		return nil, errors.New("the PostgreSQL URL is ambiguous: percent-encode each @, /, ? and # in its user, password and parameters")
	}
	cfg, err := pgx.ParseConfig("postgres://" + address)
	if err != nil { // its text quotes the URL
		return nil, errors.New("the PostgreSQL URL cannot be used: check its port, its parameters and the files that they name, and percent-encode its password")
	}
	db := stdlib.OpenDB(*cfg)
	db.SetMaxOpenConns(maxConnections)
	db.SetMaxIdleConns(maxConnections)
	db.SetConnMaxLifetime(maxConnectionAge)
	name := fmt.Sprintf("postgres://%s/%s", net.JoinHostPort(cfg.Host, strconv.Itoa(int(cfg.Port))), cfg.Database)
	return &Store{Store: pgstore.New(db), name: name, db: db}, nil
}

// String names the store for a log, with no user or password.
func (s *Store) String() string { return s.name }

// Close closes the store's connections.
func (s *Store) Close() error {
	if s.db == nil {
		return nil
	}
	return s.db.Close()
}
