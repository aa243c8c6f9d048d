package inspect_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"sync"
	"testing"

	"github.com/archcheck/archcheck/inspect"
	testregistry "github.com/archcheck/archcheck/internal/testing/registry"
)

func ExampleClient_Contents() {
	reg, err := testregistry.Start(testregistry.Options{})
	if err != nil {
		log.Fatal(err)
	}
	repo := reg.Repo("acme/app")
	repo.Image(testregistry.Image{Tag: "1.0", Platform: "linux/arm64", Layers: []testregistry.Layer{
		{Files: []testregistry.File{{Path: "app", Data: testregistry.ELF("amd64")}}},
	}})

	client, err := inspect.NewClient(inspect.Options{})
	if err != nil {
		log.Fatal(err)
	}
	defer reg.Close()
	defer client.Close()

	ctx := context.Background()
	image := client.Image(ctx, repo.Ref("1.0"), nil)
	start := client.Contents(ctx, image, image.Select("linux/arm64")).Start("linux/arm64", inspect.Overrides{})
	fmt.Println(start.Obstacles[0].Message)
	// Output: the command /app is built for linux/amd64, not linux/arm64
}

// The second repository waits for the first one's download, which then fails.
func TestSharedLayerOutlivesAFailedRead(t *testing.T) {
	reg := testregistry.New(t, testregistry.Options{})
	var done, total int64
	client, err := inspect.NewClient(inspect.Options{Progress: func(d, t int64) { done, total = d, t }})
	if err != nil {
		t.Fatal(err)
	}
	defer client.Close()
	images := map[string]*inspect.Image{}
	for _, name := range []string{"broken", "sound"} {
		layer := testregistry.Layer{Files: []testregistry.File{{Path: "app", Data: testregistry.ELF("arm64")}}}
		reg.Repo(name).Image(testregistry.Image{Tag: "1", Platform: "linux/arm64", Layers: []testregistry.Layer{layer}})
		images[name] = client.Image(t.Context(), reg.Repo(name).Ref("1"), nil)
	}
	reg.ClearLog()
	asked, joined := make(chan struct{}), make(chan struct{})
	reg.SetFault(func(req testregistry.Request) http.Handler {
		switch {
		case req.Repo == "sound" && req.Method == http.MethodHead:
			close(joined)
		case req.Repo == "broken" && req.Method == http.MethodGet && req.Kind == "blobs":
			close(asked)
			<-joined
			return testregistry.Status(http.StatusBadRequest)
		}
		return nil
	})
	contents := func(name string) *inspect.Contents {
		return client.Contents(t.Context(), images[name], &images[name].Entries[0])
	}
	var wg sync.WaitGroup
	wg.Go(func() {
		if got := contents("broken"); got.Err == nil || got.Start("linux/arm64", inspect.Overrides{}) != nil {
			t.Error("a failed read gave a result")
		}
	})
	<-asked
	if got := contents("sound"); got.Err != nil || got.Missing != nil {
		t.Errorf("got %+v", got)
	}
	wg.Wait()
	if got := reg.Count("GET .*/blobs/"); got != 2 || done == 0 || done != total {
		t.Errorf("%d downloads, and progress ends at %d of %d", got, done, total)
	}
}
