package isotime

import "time"

// InZone returns the instant at which a zone's clocks show wall, which is given as a time in UTC. A time that the clocks
// skip moves forward by the length of the skip, and one that they repeat is its first pass. [time.Date] promises
// neither, and west of Greenwich moves back.
func InZone(wall time.Time, zone *time.Location) time.Time {
	if zone == time.UTC {
		return wall
	}
	// No offset is as much as a day, so this is the one from before any change of the clocks around wall.
	before := offsetAt(wall.Add(-24*time.Hour), zone)
	first := wall.Add(-before)
	after := offsetAt(first, zone)
	if after != before && offsetAt(wall.Add(-after), zone) == after {
		return wall.Add(-after)
	}
	return first
}

func offsetAt(t time.Time, zone *time.Location) time.Duration {
	_, seconds := t.In(zone).Zone()
	return time.Duration(seconds) * time.Second
}
