package protect

import (
	"fmt"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	asgtypes "github.com/aws/aws-sdk-go-v2/service/autoscaling/types"
	ecstypes "github.com/aws/aws-sdk-go-v2/service/ecs/types"
	"github.com/stretchr/testify/assert"

	"github.com/holdfast/holdfast/internal/instance"
)

var noon = time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC)

func rolling(desired, old, current, minHealthy, maxSize int) fleet {
	return fleet{desired: desired, deployment: "new", superseded: true, old: old, current: current, minHealthy: minHealthy, maxSize: maxSize}
}

func unlisted() []string { return nil }

func TestAsManyYieldAsTheSchedulerCanTake(t *testing.T) {
	for name, tc := range map[string]struct {
		fleet
		want int
	}{
		"steady":                            {fleet{desired: 10, current: 10}, 0},
		"growing":                           {fleet{desired: 20, current: 10}, 0},
		"surplus":                           {fleet{desired: 7, current: 10}, 3},
		"100-200 before any new task runs":  {rolling(10, 10, 0, 10, 20), 0},
		"100-200 with some running":         {rolling(10, 10, 4, 10, 20), 4},
		"100-200 with all running":          {rolling(10, 10, 10, 10, 20), 10},
		"100-200 with no room for new ones": {rolling(3, 10, 0, 3, 6), 10},
		"90-100 at the start":               {rolling(10, 10, 0, 9, 10), 1},
		"90-100 while one is replaced":      {rolling(10, 9, 0, 9, 10), 0},
		"scaled to zero":                    {rolling(0, 2, 0, 0, 0), 2},
	} {
		n, _ := tc.stoppable(true)
		assert.Equal(t, tc.want, n, name)
	}
}

// chosen counts the choosers that yield on a survey.
func chosen(choosers []chooser, now time.Time, f fleet, list func() []string) (n int) {
	for i := range choosers {
		if f.self = machineID(i); choosers[i].choose(now, f, list).cause != "" {
			n++
		}
	}
	return n
}

func newChoosers(n int) (choosers []chooser, list func() []string) {
	var ids []string
	for i := range n {
		ids = append(ids, machineID(i))
	}
	return make([]chooser, n), func() []string { return ids }
}

func machineID(i int) string { return fmt.Sprint("machine-", i) }

func TestLotsPickAboutTheRightNumberInALargeFleet(t *testing.T) {
	choosers, _ := newChoosers(10_000)
	f := fleet{desired: 7000, current: 10_000}
	n := chosen(choosers, noon, f, unlisted)
	assert.InDelta(t, 3092, n, 300, "two deviations of 46 above the need, give or take six")
	assert.Equal(t, n, chosen(choosers, noon.Add(10*time.Minute), f, unlisted), "later surveys add nobody")
	assert.Zero(t, chosen(choosers, noon.Add(11*time.Minute), fleet{desired: 10_000, current: 10_000}, unlisted))
}

func TestMoreAreDrawnWhenThoseChosenDoNotGo(t *testing.T) {
	choosers, list := newChoosers(100)
	f := fleet{desired: 50, current: 100}
	assert.Equal(t, 50, chosen(choosers, noon, f, list))
	assert.Equal(t, 50, chosen(choosers, noon.Add(redrawInterval-time.Second), f, list))
	assert.Greater(t, chosen(choosers, noon.Add(redrawInterval), f, list), 50)
}

func TestACrashLoopCallsAYieldOffUntilTheReleaseIsSteady(t *testing.T) {
	var c chooser
	yields := func(minute time.Duration, running int) bool {
		return c.choose(noon.Add(minute*time.Minute), rolling(10, 10, running, 10, 20), unlisted).cause != ""
	}
	assert.True(t, yields(0, 10))
	assert.False(t, yields(1, 0))
	assert.False(t, yields(2, 10))
	assert.True(t, yields(11, 10))
}

func TestARaisedDesiredCountDoesNotInterruptADeploymentsYield(t *testing.T) {
	var c chooser
	assert.NotZero(t, c.choose(noon, rolling(10, 10, 10, 10, 20), unlisted))
	assert.NotZero(t, c.choose(noon.Add(time.Minute), rolling(50, 10, 10, 50, 100), unlisted))
	assert.Zero(t, c.choose(noon.Add(minYield), rolling(50, 10, 10, 50, 100), unlisted), "the new tasks never came")
}

func TestAFallingDesiredCountDoesNotInterruptADeploymentsYield(t *testing.T) {
	choosers, list := newChoosers(10)
	for desired := 10; desired > 0; desired-- {
		f := rolling(desired, 10, 0, desired, 2*desired)
		f.headroom = max(0, f.maxSize-f.old)
		assert.Equal(t, 10, chosen(choosers, noon.Add(time.Duration(10-desired)*minYield), f, list), "with %d desired", desired)
	}
}

func TestAScaleInThatTakesTheNewMachinesIsNoCrashLoop(t *testing.T) {
	var c chooser
	assert.NotZero(t, c.choose(noon, rolling(3, 4, 2, 3, 6), unlisted))
	assert.NotZero(t, c.choose(noon.Add(time.Minute), rolling(3, 3, 0, 3, 6), unlisted))
}

func TestAnOldMachineOnItsWayOutIsNoCrashedReplacement(t *testing.T) {
	var c chooser
	for minute, f := range []fleet{rolling(1, 3, 0, 1, 2), rolling(1, 1, 1, 1, 2), rolling(1, 1, 0, 1, 2)} {
		assert.NotZero(t, c.choose(noon.Add(time.Duration(minute)*time.Minute), f, unlisted), "minute %d", minute)
	}
}

func TestAYieldLastsWhileReplacementsKeepArriving(t *testing.T) {
	var c chooser
	_, list := newChoosers(10)
	refresh := func(current, starting int) fleet {
		f := rolling(10, 10, current, 10, 20)
		f.self, f.headroom = machineID(9), 10-current-starting
		return f
	}
	assert.NotZero(t, c.choose(noon, refresh(0, 0), list))
	for n := 1; n < 10; n++ {
		assert.NotZero(t, c.choose(noon.Add(time.Duration(n)*2*time.Minute), refresh(n, 1), list), "with %d replacements", n)
	}
}

func TestAFreeMachineWaitsItsTurnWhileTheReleaseGrows(t *testing.T) {
	var c chooser
	s := state{flag: flagState{value: off}}
	for minute := range 15 {
		now, current := noon.Add(time.Duration(minute)*time.Minute), 1+minute
		desired := 1 + 2*minute // which stays ahead, so the scheduler cannot spare the old machine
		why := c.choose(now, rolling(desired, 1, current, desired, 2*desired), unlisted)
		s.applySurvey(fleetView{reason: why, progressed: c.progressed})
		s.yield.update(now, s.usage())
		assert.Equal(t, noon, s.yield.current.began, "minute %d", minute)
	}
}

func TestAMachineThatIsNotTakenRestsLongerEachTime(t *testing.T) {
	s := state{flag: flagState{value: off}, yield: yieldState{fleet: fleetView{reason: reason{surplus, "5"}}}}
	var began []time.Duration
	for elapsed := time.Duration(0); elapsed < 2*time.Hour; elapsed += time.Minute {
		now := noon.Add(elapsed)
		if s.yield.update(now, s.usage()); s.yield.current.began.Equal(now) {
			began = append(began, elapsed/time.Minute)
		}
	}
	assert.Equal(t, []time.Duration{0, 12, 34, 66, 108}, began)

	s.yield.fleet.reason = reason{superseded, "a fix"}
	s.yield.update(noon.Add(2*time.Hour), s.usage())
	assert.False(t, s.ready(), "a new reason does not wait for the rest to end")
}

func TestALargeFleetLingersLongerButWithinOnePoll(t *testing.T) {
	for size, want := range map[int]time.Duration{0: 30, 600: 30, 800: 40, 1000: 50, 10_000: 50} {
		s := state{idleSince: noon, yield: yieldState{fleet: fleetView{size: size}}}
		assert.Equal(t, want*time.Second, s.clearAt().Sub(noon), size)
	}
}

func TestAServiceUnderAnotherControllerFallsBackToMaxHold(t *testing.T) {
	_, err := serviceFleet(ecstypes.Service{DesiredCount: 3, RunningCount: 3}, "task", "CodeDeploy")
	assert.ErrorIs(t, err, errUnreadable)
}

func TestAWeightedGroupIsCountedInInstances(t *testing.T) {
	heavy := asgtypes.Instance{LifecycleState: asgtypes.LifecycleStateInService, WeightedCapacity: aws.String("4")}
	_, desired := capacity(asgtypes.AutoScalingGroup{DesiredCapacity: aws.Int32(6), Instances: []asgtypes.Instance{heavy, heavy, heavy}})
	assert.Equal(t, 2, desired)
}

func TestWhichInstancesARefreshWaitsFor(t *testing.T) {
	version := func(v string) *asgtypes.LaunchTemplateSpecification {
		return &asgtypes.LaunchTemplateSpecification{Version: &v}
	}
	to := func(v string) asgtypes.InstanceRefresh {
		return asgtypes.InstanceRefresh{DesiredConfiguration: &asgtypes.DesiredConfiguration{LaunchTemplate: version(v)}}
	}
	ignoring := asgtypes.InstanceRefresh{Preferences: &asgtypes.RefreshPreferences{ScaleInProtectedInstances: asgtypes.ScaleInProtectedInstancesIgnore}}
	rollback := asgtypes.InstanceRefresh{
		Status: asgtypes.InstanceRefreshStatusRollbackInProgress, RollbackDetails: &asgtypes.RollbackDetails{RollbackStartTime: new(noon.Add(time.Hour))},
	}
	for name, tc := range map[string]struct {
		refresh  asgtypes.InstanceRefresh
		launched time.Duration // after the refresh began
		want     bool
	}{
		"launched before":                    {asgtypes.InstanceRefresh{}, -time.Minute, true},
		"launched after":                     {asgtypes.InstanceRefresh{}, time.Minute, false},
		"out of a pool with an old version":  {to("2"), time.Minute, true},
		"launched after, from $Latest":       {to("$Latest"), time.Minute, false},
		"a refresh that skips the protected": {ignoring, -time.Minute, false},
		"a rollback of this instance":        {rollback, time.Minute, true},
		"a rollback to this instance":        {rollback, -time.Minute, false},
	} {
		m := asgMember{Instance: &instance.Instance{ID: "i-1"}, refresh: seenRefresh{launched: noon.Add(tc.launched)}}
		group := asgtypes.AutoScalingGroup{Instances: []asgtypes.Instance{{InstanceId: &m.ID, LaunchTemplate: version("1")}}}
		tc.refresh.StartTime = &noon
		assert.Equal(t, tc.want, m.duringRefresh(fleet{desired: 1, current: 1}, group, tc.refresh).superseded, name)
	}
}

func TestWhichInstancesAreOutdatedForARefreshWithNoDesiredConfiguration(t *testing.T) {
	template := func(id, version string) *asgtypes.LaunchTemplateSpecification {
		return &asgtypes.LaunchTemplateSpecification{LaunchTemplateId: &id, Version: &version}
	}
	mixed := func(t *asgtypes.LaunchTemplateSpecification) asgtypes.AutoScalingGroup {
		return asgtypes.AutoScalingGroup{MixedInstancesPolicy: &asgtypes.MixedInstancesPolicy{LaunchTemplate: &asgtypes.LaunchTemplate{LaunchTemplateSpecification: t}}}
	}
	latest := func(newest string) asgtypes.AutoScalingGroup {
		return asgtypes.AutoScalingGroup{LaunchTemplate: template("a", "$Latest"), Instances: []asgtypes.Instance{{LaunchTemplate: template("a", newest)}}}
	}
	for name, tc := range map[string]struct {
		group asgtypes.AutoScalingGroup
		want  bool
	}{
		"the same version":                   {asgtypes.AutoScalingGroup{LaunchTemplate: template("a", "9")}, false},
		"an earlier version is wanted":       {asgtypes.AutoScalingGroup{LaunchTemplate: template("a", "8")}, true},
		"another template":                   {asgtypes.AutoScalingGroup{LaunchTemplate: template("b", "9")}, true},
		"$Default":                           {asgtypes.AutoScalingGroup{LaunchTemplate: template("a", "$Default")}, false},
		"$Latest, and no newer instance":     {latest("9"), false},
		"$Latest, and a newer instance":      {latest("10"), true},
		"a mixed policy with a new version":  {mixed(template("a", "10")), true},
		"a mixed policy with an override":    {mixed(template("b", "10")), false},
		"a change to a launch configuration": {asgtypes.AutoScalingGroup{LaunchConfigurationName: new("c")}, true},
	} {
		assert.Equal(t, tc.want, outdated(asgtypes.Instance{LaunchTemplate: template("a", "9")}, tc.group, asgtypes.InstanceRefresh{}), name)
	}
}

func TestTheYieldOrderEvensOutZonesAndHoldsAsMachinesLeave(t *testing.T) {
	zones := map[string]string{"1": "c", "2": "b", "3": "b", "4": "a", "5": "a", "6": "a"}
	assert.Equal(t, []string{"4", "5", "2", "6", "3", "1"}, yieldOrder([]string{"6", "5", "4", "3", "2", "1"}, zones))
	assert.Equal(t, []string{"4", "2"}, yieldOrder([]string{"1", "2", "3", "4", "6"}, zones)[:2], "5 left before 4")
	assert.Equal(t, []string{"1", "4", "5", "7"}, yieldOrder([]string{"7", "5", "4", "1"}, zones), "one zone is unknown")
}

func TestNobodyYieldsToADeploymentThatHasFailed(t *testing.T) {
	var c chooser
	f := rolling(10, 10, 10, 10, 20)
	f.bakes = true
	assert.NotZero(t, c.choose(noon, f, unlisted))
	f.failed = true
	assert.Zero(t, c.choose(noon.Add(time.Minute), f, unlisted))
}

func TestARefreshIsStalledOnlyIfItsWarmInstancesTakeNoWork(t *testing.T) {
	stalledAfter := func(d time.Duration, change func(*fleet)) bool {
		f := rolling(10, 10, 1, 10, 20)
		f.warmUp, f.oldIsFree = 5*time.Minute, true
		var r rollout
		r.observe(noon, f, 10)
		change(&f)
		r.observe(noon.Add(d), f, 10)
		return r.stalled(noon.Add(d), f)
	}
	assert.True(t, stalledAfter(6*time.Minute, func(*fleet) {}))
	assert.False(t, stalledAfter(5*time.Minute, func(*fleet) {}), "still warming up")
	assert.False(t, stalledAfter(6*time.Minute, func(f *fleet) { f.newIsBusy = true }), "a new instance has work")
	assert.False(t, stalledAfter(6*time.Minute, func(f *fleet) { f.old-- }), "an old instance was taken")
	assert.False(t, stalledAfter(6*time.Minute, func(f *fleet) { f.oldIsFree = false }), "none could have been taken")
}
