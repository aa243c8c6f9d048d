package main

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/archcheck/archcheck/internal/console"
	"github.com/archcheck/archcheck/internal/output"
	"github.com/archcheck/archcheck/report"
)

// outputFlags is the value of -o for commands that print a report.
type outputFlags struct {
	// listOnly rules out the formats that exist to carry a verdict.
	listOnly     bool
	destinations []destination
}

// destination is one report to write. An empty file is standard output.
type destination struct {
	format output.Format
	file   string
}

func (f *outputFlags) register(cmd *cobra.Command) {
	cmd.Flags().VarP(f, "output", "o", "`FORMAT[=FILE]`: "+strings.Join(f.formats(), ", ")+" (repeatable; default text)")
}

func (f *outputFlags) formats() []string {
	var names []string
	for _, format := range output.Formats() {
		if !f.listOnly || !format.NeedsVerdict() {
			names = append(names, string(format))
		}
	}
	return names
}

func (f *outputFlags) String() string { return "" }
func (f *outputFlags) Type() string   { return "format" }

// Set refuses what would otherwise fail only after the run.
func (f *outputFlags) Set(value string) error {
	name, file, toFile := strings.Cut(value, "=")
	format, err := output.ParseFormat(name)
	if file == "-" {
		file, toFile = "", false
	}
	switch {
	case err != nil:
		return err
	case f.listOnly && format.NeedsVerdict():
		return fmt.Errorf("a list of images has no findings for %s to carry", format)
	case toFile && file == "":
		return errors.New("the file name is empty")
	case slices.Contains(f.destinations, destination{format, file}):
		return nil
	case slices.ContainsFunc(f.destinations, func(d destination) bool { return d.file == file }):
		return errors.New("two formats cannot go to one place: give each but one a file, as FORMAT=FILE")
	}
	if info, err := os.Stat(file); err == nil && info.IsDir() {
		return fmt.Errorf("%s is a folder", file)
	}
	f.destinations = append(f.destinations, destination{format, file})
	return nil
}

// write prints r to every destination.
func (f *outputFlags) write(cmd *cobra.Command, r *report.Report, failOn report.Severity) error {
	return f.render(cmd, func(w io.Writer, format output.Format, style console.Style) error {
		return writeReport(w, format, style, r, failOn)
	})
}

func writeReport(w io.Writer, format output.Format, style console.Style, r *report.Report, failOn report.Severity) error {
	return output.Write(w, format, r, output.Options{Version: currentVersion(), FailOn: failOn, Color: style.Color, Width: style.Width})
}

// printer prints a command's result in one format.
type printer func(io.Writer, output.Format, console.Style) error

// render prints to every destination, and as text if none is standard output.
func (f *outputFlags) render(cmd *cobra.Command, printTo printer) error {
	destinations := f.destinations
	if !slices.ContainsFunc(destinations, func(d destination) bool { return d.file == "" }) {
		destinations = append([]destination{{format: output.Text}}, destinations...)
	}
	var errs []error
	for _, d := range destinations {
		if d.file != "" {
			errs = append(errs, writeReportFile(d, printTo))
		} else {
			errs = append(errs, printTo(cmd.OutOrStdout(), d.format, console.Detect(cmd.OutOrStdout())))
		}
	}
	return errors.Join(errs...)
}

func writeReportFile(d destination, printTo printer) error {
	var text bytes.Buffer
	err := printTo(&text, d.format, console.Style{})
	if err == nil {
		err = os.MkdirAll(filepath.Dir(d.file), 0o777)
	}
	if err == nil {
		err = os.WriteFile(d.file, text.Bytes(), 0o666)
	}
	if err != nil {
		return fmt.Errorf("writing the %s report: %w", d.format, err)
	}
	return nil
}

// plainOutputFlag is the value of -o for commands that print text or JSON.
type plainOutputFlag struct{ json bool }

func (f *plainOutputFlag) register(cmd *cobra.Command) {
	cmd.Flags().VarP(f, "output", "o", "`FORMAT`: text or json (default text)")
}

func (f *plainOutputFlag) String() string { return "" }
func (f *plainOutputFlag) Type() string   { return "format" }

func (f *plainOutputFlag) Set(value string) error {
	if value != string(output.Text) && value != string(output.JSON) {
		return errors.New("this command prints text or json")
	}
	f.json = value == string(output.JSON)
	return nil
}
