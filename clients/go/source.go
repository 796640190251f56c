package charmline

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"charmline.invalid/charmline/charmlinev1"
)

// Source describes ch:NAME, repo:NAME/PATH, an HTTP or HTTPS URL, or a local folder, archive or
// bundle file, which it uploads. Give a bundle that has local charms as its folder.
// The overlays are paths of files, applied in order.
func (c *Client) Source(ctx context.Context, what string, overlays ...string) (*charmlinev1.Source, error) {
	source := &charmlinev1.Source{}
	for _, path := range overlays {
		data, err := readFile(path)
		if err != nil {
			return nil, fmt.Errorf("cannot read the overlay %s: %w", path, err)
		}
		source.Overlays = append(source.Overlays, &charmlinev1.Overlay{Content: &charmlinev1.Overlay_Data{Data: data}})
	}

	switch {
	case strings.HasPrefix(what, "ch:"):
		source.Kind = &charmlinev1.Source_Charmhub{Charmhub: &charmlinev1.CharmhubCharm{Name: what}}
	case strings.HasPrefix(what, "http://"), strings.HasPrefix(what, "https://"):
		source.Kind = &charmlinev1.Source_Url{Url: &charmlinev1.RepositoryUrl{Url: what}}
	case strings.HasPrefix(what, "repo:"):
		name, path, _ := strings.Cut(strings.TrimPrefix(what, "repo:"), "/")
		if name == "" || path == "" {
			return nil, fmt.Errorf("%q names no file in a repository; write repo:NAME/PATH", what)
		}
		source.Kind = &charmlinev1.Source_Repository{Repository: &charmlinev1.RepositoryFile{Name: name, Path: path}}
	case isFolder(what) && lacks(what, "bundle.yaml") && lacks(what, "metadata.yaml") && lacks(what, "Chart.yaml"):
		return nil, fmt.Errorf("%s has neither bundle.yaml nor metadata.yaml, and no Chart.yaml; "+
			"if it is a charm's source, run `charmcraft pack` and give the .charm file", what)
	default:
		digest, err := c.Upload(ctx, what)
		if err != nil {
			return nil, err
		}
		source.Kind = &charmlinev1.Source_Artifact{Artifact: digest}
	}
	return source, nil
}

func lacks(folder, name string) bool {
	_, err := os.Stat(filepath.Join(folder, name))
	return os.IsNotExist(err)
}
