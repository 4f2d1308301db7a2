package main

import (
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"go.yaml.in/yaml/v3"
)

// applyConfig gives each flag that is not on the command line its value from
// the environment, or else from the --config file.
func applyConfig(cmd *cobra.Command) error {
	flags := cmd.Flags()
	var err error
	flags.VisitAll(func(f *pflag.Flag) {
		name := "TARN_" + strings.ToUpper(strings.ReplaceAll(f.Name, "-", "_"))
		if value := strings.TrimSpace(os.Getenv(name)); err == nil && value != "" && !f.Changed && configurable(f.Name) {
			if err = flags.Set(f.Name, value); err != nil {
				err = fmt.Errorf("%s: %w", name, err)
			}
		}
	})
	path := flags.Lookup("config").Value.String()
	if err != nil || path == "" {
		return err
	}
	text, err := os.ReadFile(path)
	if err != nil {
		return fmt.Errorf("--config: %w", err)
	}
	if err := applyFile(cmd, text); err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	return nil
}

func configurable(flag string) bool { return flag != "help" && flag != "version" }

// applyFile passes over the keys of other commands, so that one file can serve
// every role, and refuses a key that no command has.
func applyFile(cmd *cobra.Command, text []byte) error {
	var doc yaml.Node
	if err := yaml.Unmarshal(text, &doc); err != nil || len(doc.Content) == 0 || doc.Content[0].Tag == "!!null" {
		return err
	}
	top := doc.Content[0]
	if top.Kind != yaml.MappingNode {
		return fmt.Errorf("line %d: expected lines such as `zone: a`", top.Line)
	}
	seen := map[string]bool{}
	for pair := range slices.Chunk(top.Content, 2) {
		key := pair[0]
		name := strings.ToLower(strings.ReplaceAll(strings.TrimLeft(key.Value, "-"), "_", "-"))
		switch {
		case name == "config" || !configurable(name) || !hasFlag(cmd.Root(), name):
			return fmt.Errorf("line %d: %q is not a setting of any command", key.Line, key.Value)
		case seen[name]:
			return fmt.Errorf("line %d: %s is set twice", key.Line, name)
		}
		seen[name] = true
		if f := cmd.Flags().Lookup(name); f != nil && !f.Changed {
			if err := setFromYAML(cmd.Flags(), f, pair[1]); err != nil {
				return fmt.Errorf("line %d: %w", key.Line, err)
			}
		}
	}
	return nil
}

func setFromYAML(flags *pflag.FlagSet, f *pflag.Flag, node *yaml.Node) error {
	items := []*yaml.Node{node}
	if _, list := f.Value.(pflag.SliceValue); list && node.Kind == yaml.SequenceNode {
		items = node.Content
	}
	for _, item := range items {
		if item.Alias != nil {
			item = item.Alias
		}
		if item.Kind != yaml.ScalarNode {
			return fmt.Errorf("%s takes a plain value", f.Name)
		}
		// The text as written, so that YAML's own types change nothing.
		if item.Tag != "!!null" {
			if err := flags.Set(f.Name, strings.TrimSpace(item.Value)); err != nil {
				return err
			}
		}
	}
	return nil
}

func hasFlag(cmd *cobra.Command, name string) bool {
	return cmd.LocalFlags().Lookup(name) != nil ||
		slices.ContainsFunc(cmd.Commands(), func(sub *cobra.Command) bool { return hasFlag(sub, name) })
}
