package hosting

import (
	"context"
	"encoding/binary"
	"fmt"
	"log/slog"
	"maps"
	"regexp"
	"slices"

	"github.com/weir/weir/internal/hosting/protocol"
	"github.com/weir/weir/internal/suggest"
	"github.com/weir/weir/plugin/spi"
)

// catalog is a program's reply to [protocol.AskDescribe]: the steps that the program offers.
type catalog struct {
	Version int           `json:"version"`
	Steps   []description `json:"steps"`
}

// description is one step of a catalog.
type description struct {
	Name    string              `json:"name"`
	Kind    spi.Kind            `json:"kind"`
	Summary string              `json:"summary"`
	Options []optionDescription `json:"options"`
}

// Describe asks a program for its steps, and returns them as entries that start the program through dial.
func Describe(ctx context.Context, dial Dial, log *slog.Logger) ([]spi.Entry, error) {
	var all catalog
	request := binary.AppendUvarint([]byte{protocol.AskDescribe}, protocol.Version)
	if err := askOnce(ctx, dial, log, request, &all); err != nil {
		return nil, err
	}
	if all.Version != protocol.Version {
		return nil, fmt.Errorf("it speaks version %d of the protocol, and this weir speaks version %d",
			all.Version, protocol.Version)
	}
	entries := make([]spi.Entry, len(all.Steps))
	for i, d := range all.Steps {
		entry, err := d.entry(dial)
		if err != nil {
			return nil, err
		}
		entries[i] = entry
	}
	return entries, nil
}

var plainName = regexp.MustCompile(`^\pL[\pL\d_.-]*$`)

// entry checks a description, and returns the step for a registry.
func (d description) entry(dial Dial) (spi.Entry, error) {
	if !plainName.MatchString(d.Name) {
		return spi.Entry{}, fmt.Errorf(
			"a step cannot be called %q; start with a letter, and go on with letters, digits, _, . and -", d.Name)
	}
	taken := []string{"id", "node"}
	for _, option := range d.newStep(dial).ListOptions()[len(d.Options):] {
		taken = append(taken, option.Name)
	}
	for _, option := range d.Options {
		if optionTypes[option.Type] == nil {
			return spi.Entry{}, fmt.Errorf("the option %q of %s cannot be of type %q%s",
				option.Name, d.Name, option.Type, suggest.Suggest(option.Type, slices.Sorted(maps.Keys(optionTypes))))
		}
		if slices.Contains(taken, option.Name) {
			return spi.Entry{}, fmt.Errorf("%s already has an option called %q; choose another name",
				d.Name, option.Name)
		}
		taken = append(taken, option.Name)
	}
	entry := spi.Entry{Name: d.Name, Kind: d.Kind, Summary: d.Summary}
	switch d.Kind {
	case spi.KindReceiver:
		entry.New = func() any { return &hostedReceiver{d.newStep(dial)} }
	case spi.KindTransform:
		entry.New = func() any { return &hostedTransform{d.newStep(dial)} }
	case KindActor:
		entry.Kind = spi.KindReducer
		entry.New = func() any { return &hostedActor{d.newStep(dial)} }
	case spi.KindSink:
		entry.New = func() any { return &hostedSink{d.newStep(dial)} }
	default:
		return entry, fmt.Errorf("%s is of kind %q, and the kinds are receiver, transform, actor and sink",
			d.Name, d.Kind)
	}
	return entry, nil
}
