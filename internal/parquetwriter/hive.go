package parquetwriter

import (
	"cmp"
	"strings"
	"time"

	library "github.com/parquet-go/parquet-go"

	"github.com/weir/weir/internal/schema"
)

// Hive's TIMESTAMP is a wall clock, while an INT96 holds an instant. Hive shows that instant in UTC unless the name of
// the file's writer starts with parquet-mr. If it does, Hive 4 shows it in the zone that the file names, and Hive 2 in
// the zone of the server.
const (
	createdForHive = "parquet-mr-compatible weir"
	zoneKey        = "writer.time.zone"
	// Without these two, Hive counts old times and days by the rules of Java's first calendar.
	oldZoneRulesKey = "writer.zone.conversion.legacy"
	prolepticKey    = "writer.date.proleptic"
)

// javaZones has the zones that Java knows by another name. Hive cannot read a file that names an unknown one.
var javaZones = map[string]string{"EST": "-05:00", "MST": "-07:00", "HST": "-10:00", "ROC": "Asia/Taipei", "Factory": "UTC"}

// optionsForHive returns the metadata that makes Hive read the columns' days as they are, and their times in a zone.
func optionsForHive(root *schema.Type, zone *time.Location) []library.WriterOption {
	var hasDays, hasInt96 bool
	root.Walk(func(part *schema.Type) {
		hasDays = hasDays || part.Kind == schema.Date || part.Kind == schema.Timestamp
		hasInt96 = hasInt96 || part.Int96
	})
	var options []library.WriterOption
	if hasDays {
		options = append(options, library.KeyValueMetadata(prolepticKey, "true"))
	}
	if hasInt96 {
		name := strings.TrimPrefix(zone.String(), "posix/")
		options = append(options,
			library.CreatedBy(createdForHive, "1.0.0", "none"),
			library.KeyValueMetadata(zoneKey, cmp.Or(javaZones[name], name)),
			library.KeyValueMetadata(oldZoneRulesKey, "false"))
	}
	return options
}

// sameClock returns the instant at which the clocks of one zone show what those of another show at nanos.
func sameClock(nanos int64, from, to *time.Location) time.Time {
	at := time.Unix(0, nanos).In(from)
	if from == to {
		return at
	}
	return time.Date(at.Year(), at.Month(), at.Day(), at.Hour(), at.Minute(), at.Second(), at.Nanosecond(), to)
}

const (
	// Julian1970 is the Julian day of 1970-01-01. An INT96 counts its days so.
	Julian1970    = 2_440_588
	secondsPerDay = 24 * 60 * 60
)

// int96 spells an instant as a Julian day and the nanoseconds into it.
func int96(at time.Time) library.Value {
	midnight := at.Truncate(24 * time.Hour)
	day, rest := midnight.Unix()/secondsPerDay+Julian1970, at.Sub(midnight)
	return library.Int96Value([3]uint32{uint32(rest), uint32(rest >> 32), uint32(day)})
}
