package console

import (
	"fmt"
	"math"
	"strings"

	kancav1 "github.com/kanca-dev/kanca/gen/kanca/v1"
)

// timeLabels is how many times stand under a chart.
const timeLabels = 6

// chart is stacked columns over time. Its lengths are percentages, so that it fills any width
// without stretching its text.
type chart struct {
	Label     string
	Top, Half string
	Empty     bool
	Columns   []column
}

type column struct {
	X, Width string
	// Time is set on the columns that are labelled.
	Time   string
	Tip    string
	Blocks []block
}

type block struct{ Series, Y, Height string }

// series is one count of a point. Its name is also its class in the style sheet.
type series struct {
	name  string
	count func(*kancav1.TrafficPoint) int64
}

func newChart(label string, points []*kancav1.TrafficPoint, timeLayout string, stack ...series) chart {
	var peak int64
	for _, p := range points {
		var sum int64
		for _, s := range stack {
			sum += s.count(p)
		}
		peak = max(peak, sum)
	}
	top := roundUp(peak)
	c := chart{Label: label, Top: grouped(top), Half: grouped(top / 2), Empty: peak == 0}
	slot, every := 1/float64(len(points)), max(len(points)/timeLabels, 1)
	for i, p := range points {
		col := column{X: percent((float64(i) + 0.1) * slot), Width: percent(0.8 * slot)}
		if i%every == 0 && i+every/2 < len(points) {
			col.Time = p.GetStart().AsTime().Format(timeLayout)
		}
		var counts []string
		y := 1.0
		for _, s := range stack {
			counts = append(counts, s.name+": "+grouped(s.count(p)))
			if s.count(p) > 0 {
				height := max(float64(s.count(p))/float64(top), 0.01) // one among thousands stays visible
				y -= height
				col.Blocks = append(col.Blocks, block{s.name, percent(y), percent(height)})
			}
		}
		col.Tip = p.GetStart().AsTime().Format("Jan 2 15:04 UTC\n") + strings.Join(counts, "\n")
		c.Columns = append(c.Columns, col)
	}
	return c
}

// roundUp returns an axis's top: at least n, round, and with a whole half.
func roundUp(n int64) int64 {
	unit := int64(1)
	for n > 20*unit {
		unit *= 10
	}
	return max((n+2*unit-1)/(2*unit), 1) * 2 * unit
}

func percent(share float64) string { return fmt.Sprintf("%g%%", math.Round(share*1e4)/100) }
