package ptx

import (
	"reflect"
	"testing"
)

func TestEntries(t *testing.T) {
	got := Entries(`
// .entry in_comment()
/* .entry in_block_comment(
   ) */
.func helper(.param .u32 x) { ret; }
.visible .entry bare { ret; }
.visible .entry empty() { ret; }
.visible .entry textured(.param .texref image) { ret; }
.visible .entry mixed(
	.param .u8 flag, // one byte (then padding)
	.param .u64 .ptr .global .align 16 data,
	.param .f32 scale,
	.param .align 16 .b8 record[24],
	.param .s16 last
)
.maxntid 256, 1, 1
{ ret; }`)
	want := map[string]Signature{
		"bare":  nil,
		"empty": nil,
		"mixed": {{"u8", 0, 1}, {"u64", 8, 8}, {"f32", 16, 4}, {"b8[24]", 32, 24}, {"s16", 56, 2}},
	}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
	if size := got["mixed"].Size(); size != 58 {
		t.Errorf("the parameters take %d bytes, want 58", size)
	}
}
