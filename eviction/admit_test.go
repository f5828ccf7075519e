package eviction_test

import (
	"cmp"
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/podrig/podrig/eviction"
)

func TestCriticality(t *testing.T) {
	annotated := func(namespace, value string) eviction.Pod {
		return eviction.Pod{Namespace: namespace, Annotations: map[string]string{"scheduler.alpha.kubernetes.io/critical-pod": value}}
	}
	var plain eviction.Criticality
	legacy := eviction.Criticality{LegacyAnnotation: true}
	infra := eviction.Criticality{LegacyAnnotation: true, LegacyNamespaces: []string{"infra"}}
	for name, tc := range map[string]struct {
		rules eviction.Criticality
		pod   eviction.Pod
		want  bool
	}{
		"ordinary":                {plain, eviction.Pod{Namespace: "kube-system"}, false},
		"static":                  {plain, static("a"), true},
		"mirror":                  {plain, eviction.Pod{Source: eviction.SourceMirror}, true},
		"source by annotation":    {plain, eviction.Pod{Annotations: map[string]string{"kubernetes.io/config.source": "file"}}, false},
		"priority":                {plain, eviction.Pod{Priority: 2_000_000_000}, true},
		"priority just under":     {plain, eviction.Pod{Priority: 1_999_999_999}, false},
		"cluster class":           {plain, eviction.Pod{PriorityClassName: "system-cluster-critical"}, true},
		"node class":              {plain, eviction.Pod{PriorityClassName: "system-node-critical"}, true},
		"other class":             {plain, eviction.Pod{PriorityClassName: "critical"}, false},
		"annotation, off":         {plain, annotated("kube-system", ""), false},
		"annotation, on":          {legacy, annotated("kube-system", ""), true},
		"annotation with a value": {legacy, annotated("kube-system", "false"), false},
		"no annotation":           {legacy, eviction.Pod{Namespace: "kube-system"}, false},
		"annotation elsewhere":    {legacy, annotated("default", ""), false},
		"configured namespace":    {infra, annotated("infra", ""), true},
		"replaced namespace":      {infra, annotated("kube-system", ""), false},
	} {
		assert.Equal(t, tc.want, tc.rules.IsCritical(tc.pod), name)
	}
}

func TestOOMScoreAdj(t *testing.T) {
	burstable := eviction.Pod{QOS: eviction.Burstable}
	for _, tc := range []struct {
		pod               eviction.Pod
		request, capacity int64
		want              int
	}{
		{eviction.Pod{QOS: eviction.Guaranteed}, Gi, 4 * Gi, -997},
		{eviction.Pod{}, 0, 4 * Gi, 1000},
		{static("a"), 0, 4 * Gi, -997},
		{eviction.Pod{QOS: eviction.Burstable, PriorityClassName: "system-cluster-critical"}, Gi, 4 * Gi, -997},
		{eviction.Pod{Requests: eviction.Resources{eviction.Memory: Gi}}, Gi, 4 * Gi, 750},
		{burstable, Gi, 3 * Gi, 667},
		{burstable, 0, 4 * Gi, 999},
		{burstable, 1, 4 * Gi, 999},
		{burstable, 999, 1000, 3},
		{burstable, 8 * Gi, 4 * Gi, 3},
		{burstable, Gi, 0, 999},
		{burstable, math.MaxInt64/2 + 1, math.MaxInt64, 500},
	} {
		assert.Equal(t, tc.want, eviction.Criticality{}.OOMScoreAdj(tc.pod, tc.request, tc.capacity), "%#v", tc)
	}
}

func TestAdmissionUnderPressure(t *testing.T) {
	const taint = "node.kubernetes.io/memory-pressure"
	tolerating := func(t eviction.Toleration) eviction.Pod { return eviction.Pod{Tolerations: []eviction.Toleration{t}} }
	under := func(signals ...eviction.Signal) *eviction.Policy {
		p := newPolicy(t, eviction.Config{Settings: eviction.Settings{Hard: eviction.Thresholds{eviction.PIDAvailable: {Quantity: 1}}}})
		o := eviction.Observation{Signals: map[eviction.Signal]eviction.Reading{}}
		for _, signal := range signals {
			o.Signals[signal] = eviction.Reading{Capacity: Gi}
		}
		p.Observe(epoch, o)
		return p
	}
	for name, tc := range map[string]struct {
		pod           eviction.Pod
		memory, other bool // admitted under memory pressure alone; under any other
	}{
		"static BestEffort": {static("kube-proxy"), true, true},
		"BestEffort":        {eviction.Pod{}, false, false},
		"Burstable":         {eviction.Pod{QOS: eviction.Burstable}, true, false},
		"Guaranteed":        {eviction.Pod{QOS: eviction.Guaranteed}, true, false},
		"tolerates all":     {tolerating(eviction.Toleration{Operator: "Exists"}), true, false},
		"tolerates the key": {tolerating(eviction.Toleration{Key: taint, Effect: "NoSchedule"}), true, false},
		"other effect":      {tolerating(eviction.Toleration{Key: taint, Operator: "Exists", Effect: "NoExecute"}), false, false},
		"other value":       {tolerating(eviction.Toleration{Key: taint, Operator: "Equal", Value: "x"}), false, false},
		"other key":         {tolerating(eviction.Toleration{Key: "node.kubernetes.io/disk-pressure", Operator: "Exists"}), false, false},
	} {
		assert.NoError(t, under().Admit(epoch, tc.pod), name)
		assert.Equal(t, tc.memory, under(eviction.MemoryAvailable).Admit(epoch, tc.pod) == nil, name)
		assert.Equal(t, tc.other, under(eviction.NodeFSInodesFree).Admit(epoch, tc.pod) == nil, name)
		assert.Equal(t, tc.other, under(eviction.PIDAvailable).Admit(epoch, tc.pod) == nil, name)
		assert.Equal(t, tc.other, under(eviction.MemoryAvailable, eviction.NodeFSAvailable).Admit(epoch, tc.pod) == nil, name)
	}
	assert.Equal(t, &eviction.RejectionError{Reason: "Evicted", Message: "The node is under [DiskPressure MemoryPressure]."},
		under(eviction.MemoryAvailable, eviction.NodeFSAvailable).Admit(epoch, pod("a")))
}

func TestAdmissionBeforeTheFirstObservation(t *testing.T) {
	var reasons []string
	node := roomyNode()
	m := newManager(t, node, eviction.Config{Hooks: eviction.Hooks{
		OnAdmit: func(_ eviction.Pod, r *eviction.RejectionError) {
			reasons = append(reasons, cmp.Or(r, &eviction.RejectionError{Reason: "admitted"}).Reason)
		},
	}})
	require.NoError(t, m.Admit(t.Context(), static("kube-proxy")))
	var rejection *eviction.RejectionError
	require.ErrorAs(t, m.Admit(t.Context(), pod("a")), &rejection)
	assert.True(t, rejection.Retry)
	assert.Equal(t, []string{"admitted", eviction.ReasonConditionsUnknown}, reasons)

	node.Fail(observeMemory, assert.AnError)
	node.Fail(observeDisk, assert.AnError)
	_, err := m.Step(t.Context())
	require.ErrorIs(t, err, assert.AnError)
	require.Error(t, m.Admit(t.Context(), pod("a")), "a failure is no observation")

	node.Fail(observeMemory, nil)
	_, err = m.Step(t.Context())
	require.ErrorIs(t, err, assert.AnError)
	require.NoError(t, m.Admit(t.Context(), pod("a")), "a broken disk source must not shut the node")

	unwatched := newManager(t, node, eviction.Config{Settings: eviction.Settings{NoDefaults: true}})
	require.NoError(t, unwatched.Admit(t.Context(), pod("a")), "with no thresholds there is nothing to wait for")
}
