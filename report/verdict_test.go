package report

import (
	"reflect"
	"testing"
)

func TestSortJoinsImagesInAnyOrder(t *testing.T) {
	amd64, arm64 := []Platform{"linux/amd64"}, []Platform{"linux/arm64"}
	unread := Image{Image: "a", Required: arm64, RequiredBy: ByPolicy}
	read := Image{Image: "a", Digest: "sha256:1", Platforms: amd64, Required: amd64, RequiredBy: ByDefault, Visibility: Public}
	want := read
	want.Required, want.RequiredBy, want.Origins = []Platform{"linux/amd64", "linux/arm64"}, ByPolicy, []Origin{}
	for _, images := range [][]Image{{unread, read}, {read, unread}} {
		r := Report{Images: images}
		if r.Sort(); !reflect.DeepEqual(r.Images, []Image{want}) {
			t.Errorf("got %+v, want %+v", r.Images, want)
		}
	}
}
