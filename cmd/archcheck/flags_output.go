package main

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/archcheck/archcheck/internal/print/terminal"
	"github.com/archcheck/archcheck/report"
	"github.com/archcheck/archcheck/report/format"
)

// outputFlags is the value of -o.
type outputFlags struct {
	// only holds the formats of a command that gives no verdict. Nil means all.
	only         []format.Format
	destinations []destination
}

var textOrJSON = []format.Format{format.Text, format.JSON}

// destination is one report to write. An empty file is standard output.
type destination struct {
	format format.Format
	file   string
}

func (f *outputFlags) register(cmd *cobra.Command) {
	cmd.Flags().VarP(f, "output", "o", "`FORMAT[=FILE]`: "+strings.Join(f.formats(), ", ")+" (repeatable; default text)")
}

func (f *outputFlags) formats() []string {
	var names []string
	for _, as := range format.All() {
		if f.only == nil || slices.Contains(f.only, as) {
			names = append(names, string(as))
		}
	}
	return names
}

func (f *outputFlags) has(as format.Format) bool {
	return slices.ContainsFunc(f.destinations, func(d destination) bool { return d.format == as })
}

func (f *outputFlags) String() string { return "" }
func (f *outputFlags) Type() string   { return "format" }

// Set refuses what would otherwise fail only after the run.
func (f *outputFlags) Set(value string) error {
	name, file, toFile := strings.Cut(value, "=")
	as := format.Format(strings.ToLower(strings.TrimSpace(name)))
	switch {
	case !slices.Contains(f.formats(), string(as)):
		return fmt.Errorf("this command prints one of %s", strings.Join(f.formats(), ", "))
	case toFile && file == "":
		return errors.New("the file name is empty")
	case file == "-":
		file = ""
	case toFile:
		info, err := os.Stat(file)
		isFolder := err == nil && info.IsDir()
		if isFolder || os.IsPathSeparator(file[len(file)-1]) {
			return fmt.Errorf("%s is a folder", file)
		}
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	i := slices.IndexFunc(f.destinations, func(d destination) bool { return samePlace(d.file, file) })
	if i < 0 {
		f.destinations = append(f.destinations, destination{as, file})
	} else if f.destinations[i].format != as {
		return errors.New("two formats cannot go to one place: give each but one a file, as FORMAT=FILE")
	}
	return nil
}

// samePlace compares two destinations' files, which need not exist yet.
func samePlace(a, b string) bool {
	if a == "" || b == "" {
		return a == b
	}
	fullA, errA := filepath.Abs(a)
	fullB, errB := filepath.Abs(b)
	return errA == nil && errB == nil && fullA == fullB
}

// spareInputs refuses a report that would replace a file on the command line.
func spareInputs(cmd *cobra.Command, args []string) error {
	flag := cmd.Flags().Lookup("output")
	if flag == nil {
		return nil
	}
	inputs := slices.Clone(args)
	cmd.Flags().Visit(func(given *pflag.Flag) {
		if list, ok := given.Value.(pflag.SliceValue); ok && takesFile(given) {
			inputs = append(inputs, list.GetSlice()...)
		} else if takesFile(given) {
			inputs = append(inputs, given.Value.String())
		}
	})
	for _, d := range flag.Value.(*outputFlags).destinations {
		if d.file != "" && slices.ContainsFunc(inputs, func(input string) bool { return samePlace(input, d.file) }) {
			return fmt.Errorf("the %s report would overwrite %s, which is an input", d.format, d.file)
		}
	}
	return nil
}

func takesFile(flag *pflag.Flag) bool {
	placeholder, _ := pflag.UnquoteUsage(flag)
	return placeholder == "FILE"
}

// write prints r to every destination.
func (f *outputFlags) write(cmd *cobra.Command, r *report.Report, failOn report.Severity) error {
	return f.render(cmd, func(w io.Writer, as format.Format, style terminal.Style) error {
		return writeReport(w, as, style, r, failOn)
	})
}

func writeReport(w io.Writer, as format.Format, style terminal.Style, r *report.Report, failOn report.Severity) error {
	return format.Write(w, as, r, format.Options{Version: currentVersion(), FailOn: failOn, Color: style.Color, Width: style.Width})
}

// printer prints a command's result in one format.
type printer func(io.Writer, format.Format, terminal.Style) error

// render prints to every destination, and as text if none is standard output.
func (f *outputFlags) render(cmd *cobra.Command, printTo printer) error {
	destinations := f.destinations
	if !slices.ContainsFunc(destinations, func(d destination) bool { return d.file == "" }) {
		destinations = append([]destination{{format: format.Text}}, destinations...)
	}
	var errs []error
	for _, d := range destinations {
		if d.file != "" {
			errs = append(errs, writeReportFile(d, printTo))
		} else {
			errs = append(errs, printTo(cmd.OutOrStdout(), d.format, terminal.Detect(cmd.OutOrStdout())))
		}
	}
	return errors.Join(errs...)
}

func writeReportFile(d destination, printTo printer) error {
	var text bytes.Buffer
	err := printTo(&text, d.format, terminal.Style{})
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
