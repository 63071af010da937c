package remote

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/kanca-dev/kanca/internal/config"
)

// inert writes as a Go escape whatever a terminal would act on or hide: control characters, line
// breaks, direction marks and bytes that are not UTF-8.
func inert(text string) string {
	var out strings.Builder
	for len(text) > 0 {
		r, size := utf8.DecodeRuneInString(text)
		if char := text[:size]; unicode.IsGraphic(r) && utf8.ValidString(char) {
			out.WriteString(char)
		} else {
			out.WriteString(strings.Trim(strconv.Quote(char), `"`))
		}
		text = text[size:]
	}
	return out.String()
}

// inertBlock is [inert] for a payload. It keeps the lines, and indents each so that none can pass for
// a line of Kanca's own.
func inertBlock(data []byte) string {
	var out strings.Builder
	for line := range strings.Lines(string(data)) {
		line = strings.TrimSuffix(strings.TrimSuffix(line, "\n"), "\r")
		out.WriteString("  " + inert(strings.ReplaceAll(line, "\t", "  ")) + "\n")
	}
	return out.String()
}

// jsonLine is m as one line of protojson. protojson varies its spacing from build to build, and
// leaves C1 controls and direction marks raw; this does neither.
func jsonLine(m proto.Message) (string, error) {
	loose, err := protojson.MarshalOptions{UseProtoNames: true}.Marshal(m)
	if err != nil {
		return "", err
	}
	var compact bytes.Buffer
	if err := json.Compact(&compact, loose); err != nil {
		return "", err
	}
	var out strings.Builder
	out.Grow(compact.Len() + 1)
	for _, r := range compact.String() {
		if unicode.IsGraphic(r) {
			out.WriteRune(r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(&out, `\u%04x`, unit)
		}
	}
	return out.String() + "\n", nil
}

// words is an enum's value in lower case, without its type's prefix: "in flight". It is empty for
// the unspecified value.
func words(value protoreflect.Enum) string {
	values := value.Descriptor().Values()
	named := values.ByNumber(value.Number())
	switch {
	case value.Number() == 0:
		return ""
	case named == nil:
		return strconv.Itoa(int(value.Number())) // from a newer server
	}
	prefix := strings.TrimSuffix(string(values.ByNumber(0).Name()), "UNSPECIFIED")
	return strings.ToLower(strings.ReplaceAll(strings.TrimPrefix(string(named.Name()), prefix), "_", " "))
}

// stamp is a time as --since and --to take it.
func stamp(t *timestamppb.Timestamp) string {
	if t == nil {
		return ""
	}
	return t.AsTime().Format(time.RFC3339)
}

// stampWithAge adds to [stamp] how far the time is from now.
func stampWithAge(t *timestamppb.Timestamp) string {
	if t == nil {
		return ""
	}
	return stamp(t) + " (" + fromNow(t) + ")"
}

func fromNow(t *timestamppb.Timestamp) string {
	d := time.Until(t.AsTime())
	if d > 0 {
		return "in " + roughly(d)
	}
	return roughly(-d) + " ago"
}

// roughly is a duration to its two largest units.
func roughly(d time.Duration) string {
	switch {
	case d >= config.Day:
		return strings.TrimSuffix(fmt.Sprintf("%dd%s", d/config.Day, span((d%config.Day).Truncate(time.Hour))), "0s")
	case d >= time.Hour:
		return span(d.Truncate(time.Minute))
	}
	return span(d.Round(time.Second))
}

// span is an exact duration without its trailing zero units: 15m, not 15m0s.
func span(d time.Duration) string {
	return strings.NewReplacer("h0m0s", "h", "m0s", "m").Replace(d.String())
}

// counted is a number with its noun: "1 event", "2 events".
func counted[N int | int32 | int64](n N, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprintf("%d %s", n, noun)
}

// joined joins the parts that are not empty.
func joined(separator string, parts ...string) string {
	var kept []string
	for _, part := range parts {
		if part != "" {
			kept = append(kept, part)
		}
	}
	return strings.Join(kept, separator)
}

// when is text if the condition holds, and otherwise empty.
func when(condition bool, text string) string {
	if condition {
		return text
	}
	return ""
}

// labelled is a value after its label, or empty if the value is.
func labelled(label, value string) string { return when(value != "", label+value) }
