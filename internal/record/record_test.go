package record

import (
	"crypto/sha256"
	"testing"
)

// The inputs are spelled out byte by byte: they are part of the stored format.
func TestHashInputsAreFixed(t *testing.T) {
	for input, got := range map[string]Hash{
		"\x02id\x06stripe\x05evt_1":        ID("stripe", "evt_1"),
		"\x07content\x04zoom\x01a\x02bc":   ContentID("zoom", []byte("a"), []byte("bc")),
		"\x0calias/replay\x06github\x02{}": AliasKey("github", "replay", []byte("{}")),
		"\x08resource\x00\x0cshop/order/1": Resource("shop", "order/1", "unused"),
		"\x08resource\x00\x0cthe-event-id": Resource("shop", "", "the-event-id"),
	} {
		if want := sha256.Sum256([]byte(input)); got != Hash(want[:16]) {
			t.Errorf("hash of %q = %s, want %x", input, got, want[:16])
		}
	}
}

func TestParseID(t *testing.T) {
	id := RandomID()
	if got, ok := ParseID(id.String()); !ok || got != id {
		t.Errorf("ParseID(%s) = %s, %v", id, got, ok)
	}
	for _, bad := range []string{"", "evt_1", id.String() + "00", "z" + id.String()[1:]} {
		if _, ok := ParseID(bad); ok {
			t.Errorf("ParseID(%q) succeeded", bad)
		}
	}
}
