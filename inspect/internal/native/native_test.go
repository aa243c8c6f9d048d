package native

import (
	"bytes"
	"slices"
	"strings"
	"testing"

	"github.com/archcheck/archcheck/inspect/internal/layer"
	elftest "github.com/archcheck/archcheck/internal/testing/elf"
	testregistry "github.com/archcheck/archcheck/internal/testing/registry"
)

// Each case is an arm64 image. A file is written as PATH=CPU, and the module that
// is wrong ends in ! if it is sure to be loaded, or else in ?.
func TestForeign(t *testing.T) {
	const (
		node, python = "usr/bin/node=arm64 ", "usr/bin/python3.12=arm64 "
		modules      = "app/node_modules/"
		site         = "venv/lib/python3.12/site-packages/"
	)
	for name, files := range map[string]string{
		"built addon":                 node + modules + "db/build/Release/db.node=amd64!",
		"sound addon":                 node + modules + "db/build/Release/db.node=arm64",
		"nested addon":                node + modules + "a/a.node=arm64 " + modules + "a/node_modules/@s/b/build/Release/b.node=amd64!",
		"the app's own addon":         node + "app/build/Release/own.node=amd64!",
		"right one beside it":         node + modules + "db/build/Release/db.node=amd64 " + modules + "db/prebuilds/linux-arm64/db.node=arm64",
		"built among foreign sets":    node + modules + "db/build/Release/db.node=amd64! " + modules + "db/prebuilds/linux-x64/db.node=amd64",
		"prebuilt, without this one":  node + modules + "db/prebuilds/linux-x64/db.node=amd64 " + modules + "db/prebuilds/linux-arm/db.node=arm",
		"one prebuilt":                node + modules + "db/prebuilds/linux-x64/db.node=amd64",
		"the builder's package":       node + modules + "@img/sharp-linux-x64/lib/sharp-linux-x64.node=amd64!",
		"both packages":               node + modules + "@img/sharp-linux-x64/lib/s.node=amd64 " + modules + "@img/sharp-linux-arm64/lib/s.node=arm64",
		"both under Yarn":             node + "app/.yarn/unplugged/a/node_modules/s-linux-x64/s.node=amd64 app/.yarn/unplugged/b/node_modules/s-linux-arm64/s.node=arm64",
		"built in place of a package": node + modules + "@img/sharp-linux-x64/lib/s.node=amd64 " + modules + "sharp/src/build/Release/s.node=arm64",
		"another copy is right":       node + modules + "db/build/Release/db.node=amd64! " + modules + "a/node_modules/db/build/Release/db.node=arm64",
		"another version is right":    node + modules + ".pnpm/db@1/node_modules/db/build/Release/db.node=amd64! " + modules + ".pnpm/db@2/node_modules/db/build/Release/db.node=arm64",
		"Prisma for two":              node + modules + "@prisma/engines/libquery_engine-debian.so.node=amd64 " + modules + ".prisma/client/libquery_engine-linux-arm64.so.node=arm64",
		"Prisma for the builder":      node + modules + ".prisma/client/libquery_engine-debian.so.node=amd64!",
		"the builder's tool":          node + modules + "@esbuild/linux-x64/bin/esbuild=amd64?",
		"both tools":                  node + modules + "@esbuild/linux-x64/bin/esbuild=amd64 " + modules + "@esbuild/linux-arm64/bin/esbuild=arm64",
		"Poetry":                      python + "root/.cache/pypoetry/virtualenvs/a/lib/python3.12/site-packages/_cffi.abi3.so=amd64!",
		"no Node to load it":          modules + "db/build/Release/db.node=amd64",
		"32-bit Node":                 "usr/bin/node=arm " + modules + "db/build/Release/db.node=arm",
		"a package's test":            node + modules + "db/test/build/Release/db.node=amd64",
		"virtualenv":                  python + site + "yaml/_yaml.cpython-312-x86_64-linux-gnu.so=amd64! " + site + "_cffi.abi3.so=amd64!",
		"both extensions":             python + site + "y/_y.cpython-312-x86_64-linux-gnu.so=amd64 " + site + "y/_y.cpython-312-aarch64-linux-gnu.so=arm64",
		"a debugger's helpers":        python + site + "debugpy/attach_linux_amd64.so=amd64 " + site + "debugpy/attach_linux_x86.so=386",
		"source beside it":            python + site + "black/lines.cpython-312-x86_64-linux-gnu.so=amd64 " + site + "black/lines.py=",
		"gem":                         "usr/bin/ruby=arm64 usr/local/bundle/gems/pg-1.5.4/lib/pg_ext.so=amd64!",
		"gem for the builder":         "usr/bin/ruby=arm64 usr/local/bundle/gems/nokogiri-1.16.0-x86_64-linux/lib/nokogiri/3.3/nokogiri.so=amd64!",
		"PHP":                         "usr/local/bin/php=arm64 usr/local/lib/php/extensions/no-debug-non-zts-20230831/redis.so=amd64!",
		"JNI":                         "usr/lib/jni/libdb.so=amd64!",
		"where Java looks":            "opt/java/bin/java=arm64 usr/lib/libdb.so=amd64!",
		"JNI for many":                "app/native/linux-x86_64/libdb.so=amd64 app/native/linux-x86/libdb.so=386",
		"plugin":                      "app/plugins/auth.so=amd64?",
		"cross toolchain":             "usr/x86_64-linux-gnu/lib/libm.so.6=amd64",
		"32-bit libraries":            "opt/lib/libold.so=arm",
	} {
		var entries []testregistry.File
		var want, got []string
		for _, word := range strings.Fields(files) {
			file, cpu, _ := strings.Cut(word, "=")
			entry := testregistry.File{Path: file}
			if arch := strings.TrimRight(cpu, "!?"); arch != "" {
				entry.Data = elftest.File{Arch: arch}.Bytes()
				if arch != cpu {
					want = append(want, "/"+file+cpu[len(arch):])
				}
			}
			entries = append(entries, entry)
		}
		summary, err := layer.Read(t.Context(), bytes.NewReader(testregistry.Tar(entries)))
		if err != nil {
			t.Fatal(err)
		}
		for _, m := range Foreign(layer.Merge([]*layer.Summary{summary}), "arm64") {
			if !m.Spare {
				got = append(got, m.Path+map[bool]string{true: "!", false: "?"}[m.Loaded])
			}
		}
		slices.Sort(want)
		if !slices.Equal(got, want) {
			t.Errorf("%s: got %v, want %v", name, got, want)
		}
	}
}
