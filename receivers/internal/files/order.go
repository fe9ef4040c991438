package files

import (
	"cmp"
	"slices"
)

// inReadingOrder sorts files oldest first, with two exceptions. The rest of a rotated log comes first, however late it
// was compressed. A file that is there both plain and compressed is read plain, so that the other is seen as its copy.
func inReadingOrder(files []*file) []*file {
	slices.SortFunc(files, oldestFirst)
	toCome := map[string]bool{}
	for _, f := range files {
		toCome[f.path] = true
	}
	var first, middle, last []*file
	for _, f := range files {
		delete(toCome, f.path)
		switch {
		case f.split != nil && slices.Contains(rotatedFrom(f.path), f.split.names[0]):
			first = append(first, f)
		case toCome[uncompressed(f.path)]:
			last = append(last, f)
		default:
			middle = append(middle, f)
		}
	}
	return slices.Concat(first, middle, last)
}

// oldestFirst orders files by their time. Within one tick of a coarse clock, a.log.2 is older than a.log.1 and a.log.
func oldestFirst(a, b *file) int {
	if order := cmp.Compare(a.Stamp.Modified, b.Stamp.Modified); order != 0 {
		return order
	}
	stemA, numberA := generation(a.path)
	stemB, numberB := generation(b.path)
	return cmp.Or(cmp.Compare(stemA, stemB), cmp.Compare(numberB, numberA), cmp.Compare(a.path, b.path))
}
