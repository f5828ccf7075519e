//go:build linux

package main

import (
	"io"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestJudge(t *testing.T) {
	for _, tt := range []struct {
		ours, theirs outcome
		difference   string
		want         string
	}{
		{passed, passed, "", ""},
		{passed, failed, "", ""},
		{skipped, skipped, "", ""},
		{failed, passed, "out of scope", ""},
		{failed, passed, "", "is not listed"},
		{failed, failed, "", "is not listed"},
		{failed, notRun, "", "is not listed"},
		{skipped, passed, "", "is not listed"},
		{passed, passed, "out of scope", "is listed, but passes"},
		{notRun, notRun, "", "has no result"},
	} {
		err := judge(io.Discard, []testCase{{name: "a case", difference: tt.difference}}, func(agent string, _ testCase) result {
			return result{Outcome: map[string]outcome{podrig: tt.ours, kubelet: tt.theirs}[agent]}
		})
		if tt.want == "" {
			require.NoError(t, err, "%+v", tt)
		} else {
			require.ErrorContains(t, err, tt.want, "%+v", tt)
		}
	}
}

func TestAnEntryNamesOneCase(t *testing.T) {
	cases := []testCase{{name: "pods run exec"}, {name: "pods run logs"}}
	require.NoError(t, markDifferences(cases, []byte("[{why: streaming, cases: [exec]}]")))
	require.Equal(t, []testCase{{name: "pods run exec", difference: "streaming"}, {name: "pods run logs"}}, cases)
	require.ErrorContains(t, markDifferences(cases, []byte("[{why: streaming, cases: [pods]}]")), "matches 2")
	require.ErrorContains(t, markDifferences(cases, []byte("[{why: streaming, cases: [attach]}]")), "matches 0")
}
