package lifecycle

import (
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/autoscaling/types"
	"github.com/stretchr/testify/assert"

	"github.com/holdfast/holdfast/internal/instance"
)

func TestOnlyAnInstanceInServiceOrLeavingItsGroupServes(t *testing.T) {
	var serving []types.LifecycleState
	for _, state := range types.LifecycleState("").Values() {
		if (status{group: "workers", state: state, target: inService}).serving() {
			serving = append(serving, state)
		}
	}
	assert.ElementsMatch(t, []types.LifecycleState{inService, "Detaching", "Detached"}, serving)
}

func TestReturnFromThePoolIsNotBelievedOnMetadataAlone(t *testing.T) {
	now, member := time.Now(), instance.Member{Group: "workers", State: inService}
	s := status{}.withMember(member, now, now).withTarget("Warmed:Hibernated", now, now).withTarget(inService, now, now)
	assert.False(t, s.serving())
	assert.True(t, s.withMember(member, now, now).serving())
}

func TestTerminationInMetadataStandsThoughTheAPINeverAgrees(t *testing.T) {
	now, member := time.Now(), instance.Member{Group: "workers", State: inService}
	s := status{}.withMember(member, now, now).withTarget("Terminated", now, now).withMember(member, now, now.Add(time.Hour))
	assert.True(t, s.goingForGood())
	assert.True(t, s.leavingService())
}
