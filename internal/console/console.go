// Package console serves the read-only web console. Its files are plain HTML,
// CSS and JavaScript modules, which hold no data: the page asks the API and the
// schema registry, with its visitor's own login.
package console

import (
	"bytes"
	"crypto/sha256"
	"embed"
	"fmt"
	"net/http"
	"path"
	"time"

	"github.com/tarn/tarn/internal/access"
)

// Path is where the console lives on a broker's HTTP port.
const Path = "/ui"

//go:embed assets
var assets embed.FS

// policy allows nothing from elsewhere and nothing inline. With no trusted
// types, the browser also refuses to turn any string into markup.
const policy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"

// contentTypes does not rely on the system's table, which a small image lacks and others get wrong.
var contentTypes = map[string]string{
	".html": "text/html; charset=utf-8", ".css": "text/css; charset=utf-8", ".js": "text/javascript; charset=utf-8", ".svg": "image/svg+xml",
}

// API lists the console's routes.
func API() access.API {
	return access.API{Routes: []access.Route{
		{Pattern: "GET " + Path, Needs: access.Public, Handler: http.HandlerFunc(addSlash)},
		{Pattern: "GET " + Path + "/{file...}", Needs: access.Public, Handler: http.HandlerFunc(serveFile)},
	}}
}

// addSlash names no absolute path, as the page does not, so that a proxy may serve both under a prefix.
func addSlash(w http.ResponseWriter, _ *http.Request) {
	w.Header().Set("Location", path.Base(Path)+"/")
	w.WriteHeader(http.StatusFound)
}

func serveFile(w http.ResponseWriter, req *http.Request) {
	name := req.PathValue("file")
	if name == "" {
		name = "index.html"
	}
	data, err := assets.ReadFile("assets/" + name)
	if err != nil {
		http.NotFound(w, req)
		return
	}
	header := w.Header()
	header.Set("Content-Type", contentTypes[path.Ext(name)])
	header.Set("Content-Security-Policy", policy)
	header.Set("X-Content-Type-Options", "nosniff")
	header.Set("Referrer-Policy", "no-referrer")
	// After an upgrade, no browser may mix old modules with new ones.
	header.Set("Cache-Control", "no-cache")
	header.Set("ETag", fmt.Sprintf(`"%.12x"`, sha256.Sum256(data)))
	http.ServeContent(w, req, name, time.Time{}, bytes.NewReader(data))
}
