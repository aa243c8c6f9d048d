// Bench times archcheck beside the fastest script that makes the same reads,
// against a registry on loopback that is slow to answer. It gives three ratios: a
// first run against the script and against the round trips that it cannot avoid,
// and a second run against the first. Last, it reads a large cluster dump.
// It needs helm, crane and GNU time on PATH.
//
//	go run ./tools/bench bin/archcheck
package main

import (
	"errors"
	"fmt"
	"log"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"sync"
	"time"

	testregistry "github.com/archcheck/archcheck/internal/testing/registry"
)

const (
	rounds = 5
	// floor is how many round trips a first run needs, one after another: the ping, a
	// token, the index, a manifest and its config.
	floor = 5
	// script reads the index, and the manifest and config of two platforms, of each image.
	script = `helm template chart | sed -n 's/.*image: //p' | sort -u |
		sed 's|.*|linux/amd64 &\nlinux/arm64 &|' | xargs -P64 -n2 crane config --platform`
	template = `apiVersion: apps/v1
kind: Deployment
metadata:
  name: s%d
spec:
  template:
    spec:
      containers:
        - name: app
          image: %s
`
)

func main() {
	log.SetFlags(0)
	if len(os.Args) != 2 {
		log.Fatal("usage: bench ARCHCHECK")
	}
	binary, err := filepath.Abs(os.Args[1])
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("Median of %d runs.\n\n%6s %8s  %-7s %8s %9s %14s %8s %10s %9s %8s\n", rounds,
		"images", "latency", "run", "time", "requests", "manifest GETs", "memory", "vs script", "vs floor", "vs cold")
	for _, c := range []struct {
		images  int
		latency time.Duration
	}{{12, 100 * time.Millisecond}, {200, 50 * time.Millisecond}, {200, 0}, {2000, 0}} {
		if err := compare(binary, c.images, c.latency); err != nil {
			log.Fatal(err)
		}
	}
	if err := diagnose(binary); err != nil {
		log.Fatal(err)
	}
}

// lab is a chart, and a registry that holds its images.
type lab struct {
	dir string
	reg *testregistry.Registry
}

type sample struct {
	took           time.Duration
	requests, gets int
	megabytes      int64
}

func compare(binary string, images int, latency time.Duration) error {
	dir, err := os.MkdirTemp("", "archcheck-bench-")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	reg, err := testregistry.Start(testregistry.Options{Latency: latency})
	if err != nil {
		return err
	}
	defer reg.Close()
	l := lab{dir, reg}
	if err := l.publish(images); err != nil {
		return err
	}
	l.replay()

	names := []string{"script", "cold", "warm"}
	if latency == 0 {
		names = []string{"cold"}
	}
	samples := map[string][]sample{}
	for range 1 + rounds {
		if err := os.RemoveAll(filepath.Join(dir, ".cache")); err != nil {
			return err
		}
		for _, name := range names {
			argv := []string{binary, "verify", "chart"}
			if name == "script" {
				argv = []string{"sh", "-c", script}
			}
			s, err := l.measure(argv)
			if err != nil {
				return err
			}
			samples[name] = append(samples[name], s)
		}
	}
	for _, name := range names {
		s := median(samples[name])
		var memory, vsScript, vsFloor, vsCold string
		if name != "script" {
			memory = fmt.Sprint(s.megabytes, " MB")
		}
		switch {
		case name == "cold" && latency > 0:
			vsScript = fmt.Sprintf("%.1fx", median(samples["script"]).took.Seconds()/s.took.Seconds())
			vsFloor = fmt.Sprintf("%.2f", s.took.Seconds()/(floor*latency).Seconds())
		case name == "warm":
			vsCold = fmt.Sprintf("%.2f", s.took.Seconds()/median(samples["cold"]).took.Seconds())
		}
		fmt.Printf("%6d %8s  %-7s %6.2f s %9d %14d %8s %10s %9s %8s\n", images, latency, name, s.took.Seconds(), s.requests, s.gets, memory, vsScript, vsFloor, vsCold)
	}
	return nil
}

// median leaves out the first sample, during which the answers were recorded.
func median(samples []sample) sample {
	sorted := slices.SortedFunc(slices.Values(samples[1:]), func(a, b sample) int { return int(a.took - b.took) })
	return sorted[len(sorted)/2]
}

func (l lab) publish(images int) error {
	templates := filepath.Join(l.dir, "chart", "templates")
	err := errors.Join(os.MkdirAll(templates, 0o777),
		os.WriteFile(filepath.Join(l.dir, "chart", "Chart.yaml"), []byte("apiVersion: v2\nname: fleet\nversion: 1.0.0\n"), 0o666))
	for i := 0; i < images && err == nil; i++ {
		name := l.reg.Repo(fmt.Sprint("fleet/s", i)).Release("1.0", "linux/amd64", "linux/arm64", "linux/arm/v7")
		err = os.WriteFile(filepath.Join(templates, fmt.Sprintf("s%d.yaml", i)), fmt.Appendf(nil, template, i, name), 0o666)
	}
	return err
}

// replay has the registry work out each answer once. A real one has processors
// of its own, and this one would take them from the programs being timed.
func (l lab) replay() {
	var answers sync.Map
	l.reg.SetFault(func(testregistry.Request) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
			key := fmt.Sprint(req.Method, req.URL, req.Header.Get("Authorization") != "")
			stored, ok := answers.Load(key)
			if !ok {
				answer := httptest.NewRecorder()
				l.reg.Serve(answer, req)
				stored, _ = answers.LoadOrStore(key, answer)
			}
			answer := stored.(*httptest.ResponseRecorder)
			maps.Copy(w.Header(), answer.Header())
			w.WriteHeader(answer.Code)
			_, _ = w.Write(answer.Body.Bytes())
		})
	})
}

// measure runs a command under GNU time, since a child's peak memory would
// otherwise start at this large process's own.
func (l lab) measure(argv []string) (sample, error) {
	figures := filepath.Join(l.dir, "memory")
	cmd := exec.Command("time", append([]string{"-f", "%M", "-o", figures}, argv...)...)
	cmd.Dir, cmd.Env = l.dir, append(testregistry.Environ(l.dir), "PATH="+os.Getenv("PATH"))
	l.reg.ClearLog()
	start := time.Now()
	out, err := cmd.CombinedOutput()
	s := sample{took: time.Since(start), requests: len(l.reg.Requests()), gets: l.reg.Count(`^GET .*/manifests/`)}
	if err != nil {
		return s, fmt.Errorf("%s: %w\n%s", argv[0], err, out[max(0, len(out)-1000):])
	}
	text, err := os.ReadFile(figures)
	if err == nil {
		_, err = fmt.Sscan(string(text), &s.megabytes)
	}
	s.megabytes >>= 10
	return s, err
}
