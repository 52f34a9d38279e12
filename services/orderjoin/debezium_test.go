package main

import (
	"maps"
	"testing"
)

func TestRealDebeziumGivesMySQLsOwnSum(t *testing.T) {
	t.Parallel()
	const written = "../../testdata/debezium/"
	r := execute(t, "local", "ordermain="+written+"ordermain.jsonl", "orderdetail="+written+"orderdetail.jsonl").ok(t)
	if got, want := r.revenue(t), map[string]string{"1": "-15.00", "2": "2469135.78"}; !maps.Equal(got, want) {
		t.Errorf("revenue is %v; want %v", got, want)
	}
	if joined, dead := len(r.on(joinedName)), len(r.on(deadName)); joined != 5 || dead != 0 {
		t.Errorf("%d joined records and %d dead letters; want 5 and none", joined, dead)
	}
}
