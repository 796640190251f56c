package charmline_test

import (
	"math"
	"reflect"
	"testing"
	"time"

	"charmline.invalid/charmline"
)

func TestValuesRoundTrip(t *testing.T) {
	got := charmline.FromStruct(must(charmline.ToStruct(map[string]any{
		"exact": int64(1 << 53), "large": int64(-1<<53 - 1), "huge": uint64(math.MaxUint64), "vast": 1e300,
		"nested": map[string][]float64{"list": {1, 1.5}}, "none": nil, "pointer": new(true),
	})))
	want := map[string]any{
		"exact": int64(1 << 53), "large": "-9007199254740993", "huge": "18446744073709551615", "vast": 1e300,
		"nested": map[string]any{"list": []any{int64(1), 1.5}}, "none": nil, "pointer": true,
	}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got %#v", got)
	}
}

func TestValuesRefused(t *testing.T) {
	cycle := map[string]any{}
	cycle["self"] = cycle
	for want, value := range map[string]any{
		"key[1] is NaN":          []float64{0, math.NaN()},
		"key is a time.Duration": time.Second,
		"key is a map[int]int":   map[int]int{},
		"key is not UTF-8":       "\xff",
		"nested too deeply":      cycle,
	} {
		_, err := charmline.ToStruct(map[string]any{"key": value})
		wantMessage(t, err, want)
	}
}
