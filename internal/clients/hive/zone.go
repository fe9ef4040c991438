package hive

import (
	"context"
	"strings"
	"time"
)

// Zone returns the zone in which the server shows an instant: that of a Spark session, or of Hive's process. It is nil
// if weir does not know the zone's name.
func (s *Session) Zone(ctx context.Context) (*time.Location, error) {
	setting := "system:user.timezone"
	if s.Spark {
		setting = "spark.sql.session.timeZone"
	}
	rows, err := s.Texts(ctx, "SET "+setting)
	if err != nil || len(rows) != 1 || len(rows[0]) == 0 {
		return nil, err
	}
	// Spark gives the setting and its value in two columns, and Hive in one.
	return ParseZone(strings.TrimPrefix(rows[0][len(rows[0])-1], setting+"=")), nil
}

// ParseZone returns the zone that Java calls by a name, or nil.
func ParseZone(name string) *time.Location {
	if zone, err := time.LoadLocation(name); err == nil && name != "" {
		return zone
	}
	for _, layout := range []string{"Z07:00", "GMT-07:00", "UTC-07:00"} {
		if t, err := time.Parse(layout, name); err == nil {
			_, offset := t.Zone()
			return time.FixedZone(name, offset)
		}
	}
	return nil
}
