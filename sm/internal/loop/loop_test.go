package loop_test

import (
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/ibkit/ibkit/sm/internal/loop"
)

func TestWorkRunsInOrderAndOnTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, began := loop.New(), time.Now()
		notes := make(chan string, 10)
		note := func(what string) func() {
			return func() { notes <- fmt.Sprint(what, " at ", l.Now().Sub(began)) }
		}
		l.After(3*time.Second, note("late"))
		l.Post(note("first"))
		l.Post(func() { l.After(time.Second, note("early")) })
		l.Post(note("second"))
		reached := false
		go l.Run(t.Context(), func() {
			if !reached && l.Reached(began.Add(2*time.Second)) {
				reached = true
				note("reached")()
			}
		})
		for _, want := range []string{"first at 0s", "second at 0s", "early at 1s", "reached at 2s", "late at 3s"} {
			assert.Equal(t, want, <-notes)
		}
	})
}

func TestAnIdleLoopTakesNoTurns(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, turns := loop.New(), make(chan struct{}, 100)
		go l.Run(t.Context(), func() { turns <- struct{}{} })
		time.Sleep(time.Second)
		before := len(turns)
		time.Sleep(time.Hour)
		assert.Len(t, turns, before)
		l.Wake()
		synctest.Wait()
		assert.Len(t, turns, before+1)
	})
}
