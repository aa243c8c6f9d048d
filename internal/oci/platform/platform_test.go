package platform

import (
	"testing"

	"github.com/archcheck/archcheck/report"
)

func TestParse(t *testing.T) {
	for text, want := range map[string]report.Platform{
		"amd64": "linux/amd64", "Linux / X86_64": "linux/amd64", "linux/amd64/v1": "linux/amd64", "amd64/v3": "linux/amd64/v3",
		"aarch64": "linux/arm64", "linux/arm64/v8": "linux/arm64", "arm": "linux/arm/v7", "armhf": "linux/arm/v7",
		"armv6l": "linux/arm/v6", "linux/arm/6": "linux/arm/v6", "windows/amd64": "windows/amd64", "i386": "linux/386",
		"": "", "linux": "", "linux/": "", "linux/amr64": "", "linus/amd64": "", "linux/arm64/v7": "", "linux/amd64/v3/x": "", "unknown/unknown": "",
	} {
		if got, err := report.ParsePlatform(text); got != want || (err == nil) != (want != "") {
			t.Errorf("report.ParsePlatform(%q) = %q, %v; want %q", text, got, err, want)
		}
	}
}

func TestServes(t *testing.T) {
	for _, tc := range []struct {
		have, want report.Platform
		ok         bool
	}{
		{"linux/arm/v6", "linux/arm/v7", true},
		{"linux/arm/v7", "linux/arm/v6", false},
		{"linux/amd64", "linux/amd64/v3", true},
		{"linux/amd64/v2", "linux/amd64/v3", true},
		{"linux/amd64/v2", "linux/amd64", false},
		{"linux/arm64", "linux/arm64/v9", true},
		{"linux/arm64/v9", "linux/arm64", false},
		{"linux/arm64/v7", "linux/arm64", false},
		{"linux/arm/v7", "linux/arm64", false},
		{"linux/arm/v8", "linux/arm64", false},
		{"linux/ppc64le", "linux/ppc64le/power9", true},
		{"linux/ppc64le/power9", "linux/ppc64le/power10", true},
		{"linux/ppc64le/power10", "linux/ppc64le/power9", false},
		{"linux/riscv64/rva22u64", "linux/riscv64/rva23u64", true},
		{"linux/riscv64/rva22u64", "linux/riscv64", false},
		{"linux/386", "linux/amd64", false},
		{"windows/amd64", "linux/amd64", false},
		{"", "", false},
	} {
		if got := Serves(tc.have, tc.want); got != tc.ok {
			t.Errorf("Serves(%q, %q) = %v", tc.have, tc.want, got)
		}
	}
}
