package main

import (
	"bytes"
	_ "embed"
	"encoding/base64"
	"encoding/json"
	"text/template"

	"go.yaml.in/yaml/v3"
)

//go:embed envoy.yaml.tmpl
var bootstrapText string

var bootstrapTemplate = template.Must(template.New("envoy").Funcs(template.FuncMap{
	"base64":  base64.StdEncoding.EncodeToString,
	"windows": func() []window { return fourWindows },
	"json": func(text string) (string, error) {
		quoted, err := json.Marshal(text)
		return string(quoted), err
	},
}).Parse(bootstrapText))

// bootstrap is what differs between the Envoys. A zero field leaves its filter out.
type bootstrap struct {
	// Clusters gives each cluster's port on loopback.
	Clusters                         map[string]int
	JWKS                             string
	LocalRateLimit, RateLimitService bool
	// Module and Seeder are paths.
	Module, Config string
	Seeder         string
	FirstEntries   []byte
}

// render returns JSON, since the time that Envoy takes over YAML would count as the filter's start-up.
func (b *bootstrap) render() ([]byte, error) {
	var text bytes.Buffer
	if err := bootstrapTemplate.Execute(&text, b); err != nil {
		return nil, err
	}
	var document any
	if err := yaml.Unmarshal(text.Bytes(), &document); err != nil {
		return nil, err
	}
	return json.Marshal(document)
}
