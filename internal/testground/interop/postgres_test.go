//go:build interop && unix

package interop_test

import (
	"database/sql"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"syscall"
	"testing"
	"time"

	_ "github.com/jackc/pgx/v5/stdlib"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/internal/testground/testenv"
)

// nobody is the user and group that run PostgreSQL in place of root, whom it refuses.
const nobody = 65534

// postgres starts a server on loopback for one test. It returns its URL, which has a password, and a pool.
func postgres(t *testing.T) (url string, db *sql.DB) {
	t.Helper()
	dir, err := os.MkdirTemp("", "holdfast-postgres") // another user cannot enter t.TempDir's parent
	require.NoError(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })

	installation := postgresInstallation(t)
	var user *syscall.Credential
	if os.Geteuid() == 0 {
		// The installation may be in root's home, which nobody else can read. Its programs
		// hold their own path, so a plain copy will not do. A clone comes from micromamba's cache.
		user = &syscall.Credential{Uid: nobody, Gid: nobody}
		clone := filepath.Join(dir, "installation")
		micromamba(t, "create", "--override-channels", "-c", "conda-forge", "--clone", installation, "-p", clone)
		t.Cleanup(func() { micromamba(t, "env", "remove", "-p", clone) }) // from its list of environments too
		require.NoError(t, os.Chown(dir, nobody, nobody))
		installation = clone
	}
	var output testenv.Logs
	command := func(program string, args ...string) *exec.Cmd {
		cmd := exec.Command(filepath.Join(installation, "bin", program), append([]string{"-D", "data"}, args...)...)
		cmd.Dir, cmd.Env, cmd.Stdout, cmd.Stderr = dir, []string{"TZ=UTC0"}, &output, &output
		cmd.SysProcAttr = &syscall.SysProcAttr{Credential: user}
		return cmd
	}

	require.NoError(t, os.WriteFile(filepath.Join(dir, "password"), []byte("hunter2"), 0o644))
	initdb := command("initdb", "-U", "holdfast", "-A", "scram-sha-256", "--pwfile", "password", "-E", "UTF8", "--no-locale", "--no-sync")
	require.NoError(t, initdb.Run(), "%s", &output)

	l, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	require.NoError(t, l.Close())
	server := command("postgres", "-h", "127.0.0.1", "-p", strconv.Itoa(l.Addr().(*net.TCPAddr).Port), "-k", "", "-F")
	require.NoError(t, server.Start())
	t.Cleanup(func() {
		_ = server.Process.Signal(syscall.SIGQUIT) // which ends its children too
		_ = server.Wait()
	})

	url = "postgres://holdfast:hunter2@" + l.Addr().String() + "/postgres?sslmode=disable"
	db, err = sql.Open("pgx", url)
	require.NoError(t, err)
	t.Cleanup(func() { _ = db.Close() })
	require.Eventually(t, func() bool { return db.PingContext(t.Context()) == nil }, patience, 50*time.Millisecond, "postgres did not start:\n%s", &output)
	return url, db
}

// postgresInstallation returns the folder that `make tools` made. It is on PATH, perhaps behind a system's own PostgreSQL.
func postgresInstallation(t *testing.T) string {
	t.Helper()
	for _, bin := range filepath.SplitList(os.Getenv("PATH")) {
		if found, _ := filepath.Glob(filepath.Join(bin, "..", "conda-meta", "postgresql-*.json")); len(found) > 0 {
			dir, err := filepath.EvalSymlinks(filepath.Dir(bin))
			require.NoError(t, err)
			return dir
		}
	}
	require.FailNow(t, "install PostgreSQL with `make tools`, and run these tests with `make interop`")
	return ""
}

func micromamba(t *testing.T, args ...string) {
	t.Helper()
	out, err := exec.Command("micromamba", append(args, "-q", "-y")...).CombinedOutput()
	require.NoError(t, err, "%s", out)
}
