package pages

import (
	"slices"
	"testing"
)

func TestJoinedStacksArePartedAtTheirGuards(t *testing.T) {
	joined := Region{RSS: 45}
	joined.Start, joined.End = 100, 400
	guards := []Span{{100, 110}, {200, 210}, {390, 400}}
	resident := []Span{{190, 200}, {210, 220}, {370, 390}} // 5 bytes have gone since
	var got [][4]uint64
	for _, piece := range joined.pieces(guards, resident) {
		got = append(got, [4]uint64{piece.Start, piece.End, piece.GuardBytes, piece.RSS})
	}
	if want := [][4]uint64{{110, 200, 10, 15}, {210, 390, 10, 30}}; !slices.Equal(got, want) {
		t.Errorf("start, end, guard and resident size are %v, want %v", got, want)
	}
}
