// Package manifests gives programs the files in this directory that they ship with.
package manifests

import _ "embed" // for go:embed

// SchedulerConfig is the profile that the scheduler runs without --config.
//
//go:embed scheduler-config.yaml
var SchedulerConfig []byte

// Plugins is the list of plugins in every profile that the project ships. "make generate" copies it into the configuration files.
//
//go:embed chart/files/plugins.yaml
var Plugins []byte

// Install is the chart with its default values.
//
//go:embed install.yaml
var Install []byte
