package producer_test

import (
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/sqs"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/internal/attribute"
	"github.com/holdfast/holdfast/internal/awserr"
	"github.com/holdfast/holdfast/internal/emulator"
	"github.com/holdfast/holdfast/internal/emulator/sqsemu"
	"github.com/holdfast/holdfast/internal/testground/testenv"
	"github.com/holdfast/holdfast/worker/producer"
)

func TestMain(m *testing.M) { testenv.Main(m) }

const sendBatch = "sqs:SendMessageBatch"

var throttled = emulator.Errorf(http.StatusForbidden, "RequestThrottled", "slow down")

// rig is a producer on the real SDK, and its queue.
type rig struct {
	*producer.Producer
	cloud *emulator.Cloud
	queue *sqsemu.Queue
}

func withQueue(t *testing.T, name string, cfg sqsemu.QueueConfig, test func(*testing.T, rig)) {
	synctest.Test(t, func(t *testing.T) {
		cloud := emulator.New()
		defer cloud.Close()
		queue := sqsemu.New(cloud).Create(name, cfg)
		p, err := producer.New(sqs.NewFromConfig(cloud.Config()), name)
		require.NoError(t, err)
		test(t, rig{p, cloud, queue})
	})
}

// numbered returns jobs whose bodies count from 0, dealt to that many groups.
func numbered(n, groups int) []producer.Job {
	jobs := make([]producer.Job, n)
	for i := range jobs {
		jobs[i] = producer.Job{Body: strconv.Itoa(i), GroupID: strconv.Itoa(i % groups)}
	}
	return jobs
}

func (r rig) bodies() (bodies []string) {
	for _, fate := range r.queue.Fates() {
		bodies = append(bodies, fate.Body)
	}
	return bodies
}

func attributes(n int) attribute.Map {
	all := attribute.Map{}
	for i := range n {
		all[fmt.Sprint("a", i)] = attribute.String("x")
	}
	return all
}

func TestEachJobIsSentOnceWithItsKeyInConcurrentBatches(t *testing.T) {
	withQueue(t, "jobs", sqsemu.QueueConfig{}, func(t *testing.T, r rig) {
		r.cloud.Fail(emulator.Fault{Delay: time.Second}, sendBatch)
		jobs, began := numbered(195, 1), time.Now()
		jobs[7].Key = "report 7"

		keys, err := r.Send(t.Context(), jobs...)

		require.NoError(t, err)
		assert.Equal(t, "report 7", keys[7])
		assert.Len(t, slices.Compact(slices.Sorted(slices.Values(keys))), 195)
		require.Len(t, r.queue.Fates(), 195)
		for _, fate := range r.queue.Fates() {
			i, _ := strconv.Atoi(fate.Body)
			assert.Equal(t, keys[i], attribute.Text(fate.Attributes, attribute.Key))
		}
		assert.Equal(t, 2*time.Second, time.Since(began), "20 calls, 10 at a time")

		_, err = r.Send(t.Context(), jobs[0])
		require.NoError(t, err)
		assert.Equal(t, map[string]int{"sqs:GetQueueUrl": 1, sendBatch: 21}, r.cloud.Calls())
	})
}

func TestTheQueueMayBeAURLANameOrAnARN(t *testing.T) {
	withQueue(t, "jobs", sqsemu.QueueConfig{}, func(t *testing.T, r rig) {
		client := sqs.NewFromConfig(r.cloud.Config())
		for _, queue := range []string{r.queue.URL, " jobs\n", r.queue.ARN} {
			p, err := producer.New(client, queue)
			require.NoError(t, err)
			_, err = p.Send(t.Context(), producer.Job{Body: "x"})
			require.NoError(t, err)
		}
		assert.Len(t, r.queue.Fates(), 3)

		_, err := producer.New(client, "")
		assert.EqualError(t, err, "producer: queue is empty: give the queue's URL, name or ARN")
		p, err := producer.New(client, "Jobs")
		require.NoError(t, err)
		_, err = p.Send(t.Context(), producer.Job{Body: "x"})
		assert.ErrorContains(t, err, `queue "Jobs" does not exist`)
	})
}

func TestNoJobsMakeNoCall(t *testing.T) {
	withQueue(t, "jobs", sqsemu.QueueConfig{}, func(t *testing.T, r rig) {
		keys, err := r.Send(t.Context())
		assert.NoError(t, err)
		assert.Empty(t, keys)
		assert.Empty(t, r.cloud.Calls())
	})
}

func TestForwardedAttributesLoseHoldfastsOwn(t *testing.T) {
	withQueue(t, "jobs", sqsemu.QueueConfig{}, func(t *testing.T, r rig) {
		given := attributes(8)
		for _, name := range []string{attribute.Copy, attribute.Reason, attribute.Key, attribute.NotBefore} {
			given[name] = attribute.String("the parent's")
		}
		before := maps.Clone(given)

		keys, err := r.Send(t.Context(), producer.Job{Body: "x", Attributes: given})

		require.NoError(t, err)
		want := attributes(8)
		want[attribute.Key] = attribute.String(keys[0])
		assert.Equal(t, want, r.queue.Fates()[0].Attributes)
		assert.NotEqual(t, "the parent's", keys[0])
		assert.Equal(t, before, given)
	})
}

func TestOneInvalidJobSendsNone(t *testing.T) {
	epoch := time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC) // of virtual time
	for want, tt := range map[string]struct {
		queue string
		job   producer.Job
	}{
		"Body is empty":                {"jobs", producer.Job{}},
		"Body is not UTF-8":            {"jobs", producer.Job{Body: "\xff"}},
		"Key is 257 bytes":             {"jobs", producer.Job{Body: "x", Key: strings.Repeat("k", 257)}},
		"control character":            {"jobs", producer.Job{Body: "x", Key: "a\x00"}},
		"is 1048577 bytes":             {"jobs", producer.Job{Body: strings.Repeat("x", 1<<20-len("holdfast-keyString")), Key: "k"}},
		"9 attributes, and room for 8": {"jobs", producer.Job{Body: "x", Attributes: attributes(9)}},
		"8 attributes, and room for 7": {"jobs", producer.Job{Body: "x", Attributes: attributes(8), NotBefore: epoch.Add(time.Hour)}},
		"has no DataType":              {"jobs", producer.Job{Body: "x", Attributes: attribute.Map{"a": {StringValue: aws.String("x")}}}},
		"use the type Binary":          {"jobs", producer.Job{Body: "x", Attributes: attribute.Map{"a": attribute.String("\xff")}}},
		"over 14 days":                 {"jobs", producer.Job{Body: "x", NotBefore: epoch.AddDate(0, 0, 15)}},
		"needs a GroupID":              {"jobs.fifo", producer.Job{Body: "x"}},
		"cannot delay":                 {"jobs.fifo", producer.Job{Body: "x", GroupID: "g", NotBefore: epoch.Add(time.Second)}},
	} {
		withQueue(t, tt.queue, sqsemu.QueueConfig{}, func(t *testing.T, r rig) {
			keys, err := r.Send(t.Context(), producer.Job{Body: "good", GroupID: "g"}, tt.job)
			assert.ErrorContains(t, err, "no job was sent: jobs[1]: ")
			assert.ErrorContains(t, err, want)
			assert.Equal(t, []string{"", ""}, keys)
			assert.Empty(t, r.cloud.Calls())
		})
	}
}

func TestABatchHoldsOneMiBWithItsAttributes(t *testing.T) {
	withQueue(t, "jobs", sqsemu.QueueConfig{}, func(t *testing.T, r rig) {
		half := producer.Job{Body: strings.Repeat("x", 1<<19)}
		whole := producer.Job{Body: strings.Repeat("x", 1<<20-len("holdfast-keyStringk")), Key: "k"}
		_, err := r.Send(t.Context(), half, half, whole)
		require.NoError(t, err)
		assert.Equal(t, 3, r.cloud.Calls()[sendBatch])
	})
}

func TestNotBeforeIsADelayAndBeyondFifteenMinutesAnAttribute(t *testing.T) {
	withQueue(t, "jobs", sqsemu.QueueConfig{}, func(t *testing.T, r rig) {
		for i, tt := range []struct {
			in, delay time.Duration
			attribute string
		}{
			{-time.Hour, 0, ""},
			{1100 * time.Millisecond, 2 * time.Second, ""},
			{15 * time.Minute, 15 * time.Minute, ""},
			{3*time.Hour + time.Millisecond, 15 * time.Minute, "2000-01-01T03:00:01Z"},
		} {
			_, err := r.Send(t.Context(), producer.Job{Body: "x", NotBefore: time.Now().Add(tt.in).In(time.FixedZone("", 3600))})
			require.NoError(t, err)
			fate := r.queue.Fates()[i]
			assert.Equal(t, tt.delay, fate.Delay)
			assert.Equal(t, tt.attribute, attribute.Text(fate.Attributes, attribute.NotBefore))
		}
	})
}

func TestPassingFaultsAreRetriedWithTheSameKey(t *testing.T) {
	for name, tt := range map[string]struct {
		fault    emulator.Fault
		messages int
	}{
		"a throttle":     {emulator.Fault{Err: throttled}, 1},
		"a server fault": {emulator.Fault{Err: emulator.Errorf(http.StatusBadGateway, "Odd", "")}, 1},
		"a hung call":    {emulator.Fault{Delay: emulator.Forever}, 1},
		"a lost reply":   {emulator.Fault{LoseReply: true}, 2},
	} {
		withQueue(t, "jobs", sqsemu.QueueConfig{}, func(t *testing.T, r rig) {
			r.cloud.Inject(func(c emulator.Call) emulator.Fault {
				if r.cloud.Calls()[c.Action] == 1 {
					return tt.fault
				}
				return emulator.Fault{}
			})
			keys, err := r.Send(t.Context(), producer.Job{Body: "x"})
			require.NoError(t, err, name)
			assert.Len(t, r.queue.Fates(), tt.messages, name)
			for _, fate := range r.queue.Fates() {
				assert.Equal(t, keys[0], attribute.Text(fate.Attributes, attribute.Key), name)
			}
		})
	}
}

func TestALastingFaultEndsTheWholeSendAfterSixTries(t *testing.T) {
	withQueue(t, "jobs", sqsemu.QueueConfig{}, func(t *testing.T, r rig) {
		r.cloud.Fail(emulator.Fault{Err: throttled}, sendBatch)
		_, err := r.Send(t.Context(), producer.Job{Body: "x"})
		assert.Equal(t, "RequestThrottled", awserr.Code(err))
		assert.Equal(t, 6, r.cloud.Calls()[sendBatch])

		began := time.Now()
		keys, err := r.Send(t.Context(), numbered(1000, 1)...)
		assert.ErrorContains(t, err, "1000 of 1000 jobs not confirmed")
		assert.Equal(t, make([]string, 1000), keys)
		assert.Less(t, time.Since(began), 7*time.Second)
	})
}

func TestARefusedCallEndsTheSendAtOnceAndOpenCallsStillCount(t *testing.T) {
	withQueue(t, "jobs", sqsemu.QueueConfig{}, func(t *testing.T, r rig) {
		var calls atomic.Int32
		r.cloud.Inject(func(c emulator.Call) emulator.Fault {
			if c.Action == sendBatch && calls.Add(1) > 1 {
				return emulator.Fault{Err: emulator.Errorf(http.StatusBadRequest, "AccessDenied", "no")}
			}
			return emulator.Fault{ReplyDelay: time.Second}
		})
		keys, err := r.Send(t.Context(), numbered(1000, 1)...)
		assert.ErrorContains(t, err, `990 of 1000 jobs not confirmed: queue "jobs": access denied: allow sqs:SendMessage`)
		assert.Len(t, slices.DeleteFunc(keys, func(key string) bool { return key == "" }), 10)
		assert.LessOrEqual(t, calls.Load(), int32(10))
	})
}

func TestTheEndOfTheContextEndsTheSend(t *testing.T) {
	withQueue(t, "jobs", sqsemu.QueueConfig{}, func(t *testing.T, r rig) {
		r.cloud.Fail(emulator.Fault{Delay: emulator.Forever}, sendBatch)
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		began := time.Now()
		_, err := r.Send(ctx, numbered(200, 1)...)
		assert.ErrorIs(t, err, context.DeadlineExceeded)
		assert.Equal(t, time.Second, time.Since(began))
	})
}

func TestARejectedJobStopsOnlyTheRestOfItsFIFOGroup(t *testing.T) {
	for queue, want := range map[string][]string{"jobs": {"0", "1", "3", "4", "5"}, "jobs.fifo": {"0", "1", "3", "5"}} {
		withQueue(t, queue, sqsemu.QueueConfig{}, func(t *testing.T, r rig) {
			jobs := numbered(6, 2)
			jobs[2].Body = "\x00"
			keys, err := r.Send(t.Context(), jobs...)
			assert.ErrorContains(t, err, "jobs[2]: ")
			assert.Equal(t, "InvalidMessageContents", awserr.Code(err))
			assert.Equal(t, want, r.bodies())
			for i, key := range keys {
				assert.Equal(t, slices.Contains(want, strconv.Itoa(i)), key != "")
			}
		})
	}
}

func TestFIFOOrderSurvivesThrottledEntriesAndLostReplies(t *testing.T) {
	var mu sync.Mutex
	dice, failed := rand.New(rand.NewPCG(1, 2)), map[string]int{}
	unlucky := func(what string, atMost int) bool {
		mu.Lock()
		defer mu.Unlock()
		fails := failed[what] < atMost && dice.IntN(4) == 0
		if fails {
			failed[what]++
		}
		return fails
	}
	cfg := sqsemu.QueueConfig{SendFault: func(body string) *emulator.Error {
		if unlucky(body, 1) {
			return throttled
		}
		return nil
	}}
	withQueue(t, "jobs.fifo", cfg, func(t *testing.T, r rig) {
		r.cloud.Inject(func(emulator.Call) emulator.Fault { return emulator.Fault{LoseReply: unlucky("reply", 2)} })
		_, err := r.Send(t.Context(), numbered(150, 15)...)
		require.NoError(t, err)
		require.Len(t, r.queue.Fates(), 150)
		seen := map[int]int{}
		for _, body := range r.bodies() {
			i, _ := strconv.Atoi(body)
			assert.Equal(t, seen[i%15], i/15)
			seen[i%15]++
		}
	})
}

func TestFIFODropsARepeatButNotAnotherBodyOrKey(t *testing.T) {
	withQueue(t, "jobs.fifo", sqsemu.QueueConfig{}, func(t *testing.T, r rig) {
		job := func(key, body string) producer.Job { return producer.Job{Key: key, Body: body, GroupID: "g"} }
		_, err := r.Send(t.Context(), job("a", "bc"), job("a", "bc"), job("a", "d"), job("ab", "c"), job("e", "c"))
		require.NoError(t, err)
		assert.Equal(t, []string{"bc", "d", "c", "c"}, r.bodies())
	})
}
