package charmline

import (
	"fmt"
	"math"
	"reflect"
	"strconv"
	"time"
	"unicode/utf8"

	"google.golang.org/protobuf/types/known/structpb"
)

const (
	// A Struct's numbers are doubles, which hold every integer up to here.
	largestExactInteger = 1 << 53
	deepestNesting      = 100
)

// ToStruct converts booleans, numbers, strings, nil, and any slices, string-keyed maps or pointers
// of them. Integers beyond 2^53 are sent as text. NaN and infinities are refused.
func ToStruct(values map[string]any) (*structpb.Struct, error) {
	fields := make(map[string]*structpb.Value, len(values))
	for key, value := range values {
		var err error
		if fields[key], err = toValue(reflect.ValueOf(value), key, 0); err != nil {
			return nil, err
		}
	}
	return &structpb.Struct{Fields: fields}, nil
}

// FromStruct is like the Struct's AsMap, except that whole numbers up to 2^53 are int64.
func FromStruct(values *structpb.Struct) map[string]any {
	native := make(map[string]any, len(values.GetFields()))
	for key, value := range values.GetFields() {
		native[key] = fromValue(value)
	}
	return native
}

// Errors name the path and never the value, which may be secret.
func toValue(value reflect.Value, path string, depth int) (*structpb.Value, error) {
	kind := value.Kind()
	switch {
	case depth > deepestNesting:
		return nil, fmt.Errorf("%.40s is nested too deeply; see whether it contains itself", path)
	case kind == reflect.Invalid:
		return structpb.NewNullValue(), nil
	case kind == reflect.Interface || kind == reflect.Pointer:
		return toValue(value.Elem(), path, depth+1)
	case value.Type() == reflect.TypeFor[time.Duration]() || value.Type() == reflect.TypeFor[[]byte]():
		return nil, fmt.Errorf("%s is a %v, which each charm spells its own way; give text or a number", path, value.Type())
	case kind == reflect.Bool:
		return structpb.NewBoolValue(value.Bool()), nil
	case kind == reflect.String:
		if !utf8.ValidString(value.String()) {
			return nil, fmt.Errorf("%s is not UTF-8; encode it, for example in base64", path)
		}
		return structpb.NewStringValue(value.String()), nil
	case value.CanInt():
		if n := value.Int(); n < -largestExactInteger || n > largestExactInteger {
			return structpb.NewStringValue(strconv.FormatInt(n, 10)), nil
		}
		return structpb.NewNumberValue(float64(value.Int())), nil
	case value.CanUint():
		if n := value.Uint(); n > largestExactInteger {
			return structpb.NewStringValue(strconv.FormatUint(n, 10)), nil
		}
		return structpb.NewNumberValue(float64(value.Uint())), nil
	case value.CanFloat():
		if n := value.Float(); math.IsNaN(n) || math.IsInf(n, 0) {
			return nil, fmt.Errorf("%s is NaN or infinite; give a finite number", path)
		}
		return structpb.NewNumberValue(value.Float()), nil
	case kind == reflect.Slice || kind == reflect.Array:
		return toList(value, path, depth)
	case kind == reflect.Map && value.Type().Key().Kind() == reflect.String:
		return toObject(value, path, depth)
	default:
		return nil, fmt.Errorf("%s is a %v; give a boolean, number, string, slice or string-keyed map", path, value.Type())
	}
}

func toList(list reflect.Value, path string, depth int) (_ *structpb.Value, err error) {
	items := make([]*structpb.Value, list.Len())
	for i := range items {
		if items[i], err = toValue(list.Index(i), fmt.Sprintf("%s[%d]", path, i), depth+1); err != nil {
			return nil, err
		}
	}
	return structpb.NewListValue(&structpb.ListValue{Values: items}), nil
}

func toObject(object reflect.Value, path string, depth int) (_ *structpb.Value, err error) {
	fields := make(map[string]*structpb.Value, object.Len())
	for key, value := range object.Seq2() {
		if fields[key.String()], err = toValue(value, path+"."+key.String(), depth+1); err != nil {
			return nil, err
		}
	}
	return structpb.NewStructValue(&structpb.Struct{Fields: fields}), nil
}

func fromValue(value *structpb.Value) any {
	switch kind := value.GetKind().(type) {
	case *structpb.Value_NumberValue:
		if n := kind.NumberValue; n == math.Trunc(n) && math.Abs(n) <= largestExactInteger {
			return int64(n)
		}
		return kind.NumberValue
	case *structpb.Value_StructValue:
		return FromStruct(kind.StructValue)
	case *structpb.Value_ListValue:
		items := make([]any, len(kind.ListValue.GetValues()))
		for i, item := range kind.ListValue.GetValues() {
			items[i] = fromValue(item)
		}
		return items
	default:
		return value.AsInterface()
	}
}
