package main

import (
	"bytes"
	"fmt"
	"image/color"
	"math"
	"os"
	"strings"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/font"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"
	"gonum.org/v1/plot/vg/vgsvg"

	"github.com/holdfast/holdfast/internal/testground/sim"
)

// Sizes are in points.
const (
	width, panelHeight = 720, 190
	keyHeight          = 24
	margin             = 10
	textSize           = 11
)

// The colours stay apart for colour-blind readers.
var (
	backlogColor    = color.RGBA{0xe6, 0x8a, 0x00, 0xff}
	workersColor    = color.RGBA{0x0b, 0x3c, 0x6e, 0xff}
	protectedColor  = color.RGBA{0x8e, 0xcd, 0xf2, 0xff}
	deploymentColor = color.Gray{Y: 0xdc}
	killColor       = color.RGBA{0xc4, 0x12, 0x30, 0xff}
)

var setupTitles = map[sim.Setup]string{
	sim.WhenIdle:    "No protection, scaled in only when idle",
	sim.Unprotected: "No protection, Holdfast's policy",
	sim.HandWritten: "Hand-written protection",
	sim.HandChecked: "Hand-written protection that checks",
	sim.Policy:      "Holdfast, its policy",
	sim.Scaler:      "Holdfast, its scaler",
}

// layer is one series of a panel, and its entry in the key.
type layer struct {
	name string
	plot.Plotter
	plot.Thumbnailer
}

// drawDays writes an SVG with a panel for each day, all on the same axes.
func drawDays(path string, days []*sim.Result) error {
	var hours, top float64
	for _, day := range days {
		for _, s := range day.Timeline {
			hours, top = max(hours, s.At.Hours()), max(top, float64(s.Backlog), float64(s.Workers), 1)
		}
	}
	top *= 1.1 // the kills are marked above the curves

	canvas := draw.New(vgsvg.New(width, vg.Length(len(days)*panelHeight+keyHeight)))
	canvas.SetColor(color.White) // for pages with a dark theme
	canvas.Fill(canvas.Path())
	tiles := draw.Tiles{Rows: len(days), Cols: 1, PadTop: margin, PadBottom: keyHeight, PadLeft: margin, PadRight: margin, PadY: margin}
	for row, day := range days {
		series := layers(day, top)
		p := panel(day, series, hours, top)
		if row == len(days)-1 {
			p.X.Label.Text = "Hours"
			drawKey(canvas, series)
		}
		p.Draw(tiles.At(canvas, 0, row))
	}

	var svg bytes.Buffer
	if _, err := canvas.Canvas.(*vgsvg.Canvas).WriteTo(&svg); err != nil {
		return err
	}
	// Many readers lack the typeface, and would get a serif. Arial has its widths.
	text := bytes.ReplaceAll(svg.Bytes(), []byte("Liberation Sans"), []byte("Liberation Sans,Arial,sans-serif"))
	return os.WriteFile(path, text, 0o644)
}

func panel(day *sim.Result, series []layer, hours, top float64) *plot.Plot {
	p := plot.New()
	s := day.Scenario
	p.Title.Text = fmt.Sprintf("%s (%s, simulated): %s kills, %s of %s jobs dead-lettered",
		setupTitles[s.Setup], strings.ToUpper(string(s.Platform)), count(day.Killed), count(day.DeadLettered), count(s.Jobs))
	p.Y.Label.Text = "Messages or workers"
	p.Title.TextStyle.Font = sans(textSize + 2)
	for _, axis := range []*plot.Axis{&p.X, &p.Y} {
		axis.Label.TextStyle.Font, axis.Tick.Label.Font, axis.Padding = sans(textSize), sans(textSize), 0
	}
	p.X.Tick.Marker = plot.TickerFunc(hourTicks)
	for _, l := range series {
		p.Add(l.Plotter)
	}
	p.X.Min, p.X.Max, p.Y.Min, p.Y.Max = 0, hours, 0, top
	return p
}

// layers returns a day's series, from the back to the front.
func layers(day *sim.Result, top float64) []layer {
	bands := &plotter.Line{XYs: plotter.XYs{{}}, StepStyle: plotter.PostStep, FillColor: deploymentColor}
	for _, d := range day.Deployments {
		const thinnest = 0.04 // hours, so that one which found no workers still shows
		bands.XYs = append(bands.XYs, plotter.XY{X: d.Start.Hours(), Y: top}, plotter.XY{X: max(d.End.Hours(), d.Start.Hours()+thinnest)})
	}
	backlog := &plotter.Line{XYs: curve(day, func(s sim.Sample) int { return s.Backlog }), LineStyle: draw.LineStyle{Color: backlogColor, Width: 1}}
	protected := &plotter.Line{XYs: curve(day, func(s sim.Sample) int { return s.Protected }), FillColor: protectedColor}
	workers := &plotter.Line{XYs: curve(day, func(s sim.Sample) int { return s.Workers }), LineStyle: draw.LineStyle{Color: workersColor, Width: 1}}

	kills := &plotter.Scatter{GlyphStyle: draw.GlyphStyle{Color: killColor, Radius: 2.5, Shape: draw.PyramidGlyph{}}}
	for _, k := range day.Kills {
		// Kills that fall within a few minutes share a mark.
		mark := plotter.XY{X: math.Round(k.At.Hours()*12) / 12, Y: top * 0.96}
		if n := len(kills.XYs); n == 0 || kills.XYs[n-1] != mark {
			kills.XYs = append(kills.XYs, mark)
		}
	}
	return []layer{
		{"Deployment", bands, bands}, {"Protected workers", protected, protected}, {"Waiting messages", backlog, backlog},
		{"Workers", workers, workers}, {"Jobs killed", kills, kills},
	}
}

// curve leaves out the samples in the middle of a level stretch.
func curve(day *sim.Result, value func(sim.Sample) int) (points plotter.XYs) {
	samples := day.Timeline
	for i, s := range samples {
		if i == 0 || i == len(samples)-1 || value(s) != value(samples[i-1]) || value(s) != value(samples[i+1]) {
			points = append(points, plotter.XY{X: s.At.Hours(), Y: float64(value(s))})
		}
	}
	return points
}

// drawKey puts the key in one row, where a plot's own is a column.
func drawKey(canvas draw.Canvas, series []layer) {
	tiles := draw.Tiles{Rows: 1, Cols: len(series), PadLeft: 6 * margin, PadBottom: margin / 2}
	for i, l := range series {
		key := plot.NewLegend()
		key.Left, key.TextStyle.Font = true, sans(textSize)
		key.Add(l.name, l.Thumbnailer)
		key.Draw(tiles.At(canvas, i, 0))
	}
}

func hourTicks(_, hours float64) (ticks []plot.Tick) {
	step := math.Ceil(hours / 13)
	if hours < 3 {
		step = 0.25
	}
	for h := 0.0; h <= hours; h += step {
		ticks = append(ticks, plot.Tick{Value: h, Label: fmt.Sprint(h)})
	}
	return ticks
}

func sans(size vg.Length) font.Font {
	return font.Font{Typeface: "Liberation", Variant: "Sans", Size: size}
}
