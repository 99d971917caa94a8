package streak_test

import (
	"errors"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/holdfast/holdfast/worker/internal/streak"
)

var errDown = errors.New("down")

func TestAStreakLastsFromItsFirstFailureUntilItGoesStale(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := streak.Streak{Calls: "polls", StaleAfter: time.Minute}
		s.Note(errDown)
		assert.NoError(t, s.Lasting(10*time.Second))
		time.Sleep(10 * time.Second)
		s.Note(errDown)
		assert.EqualError(t, s.Lasting(10*time.Second), "polls have failed for 10s: down")

		time.Sleep(2 * time.Minute)
		assert.NoError(t, s.Lasting(0))
		assert.ErrorIs(t, s.Last(), errDown)
		s.Note(errDown)
		assert.NoError(t, s.Lasting(time.Second), "a new streak has begun")
	})
}

func ExampleStreak() {
	s := streak.Streak{Calls: "deletes"}
	s.Note(errDown)
	fmt.Println(errors.Is(s.Lasting(0), errDown))
	s.Note(nil)
	fmt.Println(s.Lasting(0))
	// Output:
	// true
	// <nil>
}
