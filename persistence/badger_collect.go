package persistence

const (
	// mostDyingBytes and mostDeadKeys bound what deletions leave for the next commit to write, since none may come.
	mostDyingBytes = 8 << 20
	mostDeadKeys   = 4096
)

func (s *Badger) wakeCollector() {
	select {
	case s.collectorWoken <- struct{}{}:
	default:
	}
}

// runCollector frees space in the value log until the store closes. Writers get their turn between its steps.
func (s *Badger) runCollector() {
	for range s.collectorWoken {
		for more := true; more; {
			more = false
			// A lack of room passes, and any other error fails a later read or commit.
			_ = s.whileWriting(func() (err error) {
				more, err = s.collect()
				return err
			})
		}
	}
}

// collect takes one short step to free space in the value log, and reports whether to take another. It works only from
// what an open finds in the tree, so after a kill it goes on where it was.
func (s *Badger) collect() (more bool, err error) {
	if file := s.log.deadFile(); file != nil {
		s.log.retire(file)
		return true, nil
	}
	if s.log.dyingBytes > mostDyingBytes || len(s.log.dying)+len(s.log.released) > mostDeadKeys {
		err = s.flushWithRoom(spaceToFree)
	} else if s.log.tooManyRetired() {
		err = s.dropRetired()
	} else if file := s.log.sparseFile(); file != nil {
		err = s.moveOut(file)
	} else {
		return false, nil
	}
	return err == nil, err
}

// dropRetired makes Badger let go of the retired files, which it does only when it closes.
func (s *Badger) dropRetired() error {
	if err := s.flushWithRoom(spaceToCommit); err != nil {
		return err
	}
	return s.reopen()
}

// moveOut copies some of a file's live chunks to the end of the log. The copies have keys of their own, so the old
// chunks stay in use until the copies are durable.
func (s *Badger) moveOut(file *logFile) error {
	var moved int64
	for name, segment := range s.log.segments {
		for i, old := range segment.chunks {
			if old.file != file || moved >= appendBytes {
				continue
			}
			data := make([]byte, old.size)
			if err := s.log.readChunk(old, 0, data); err != nil {
				return err
			}
			copies, err := s.appendChunks([][]byte{data})
			if err != nil {
				return err
			}
			s.mu.Lock()
			segment.chunks[i] = copies[0]
			s.pending[recordPrefix+name] = segment.record()
			s.mu.Unlock()
			s.log.doom(old)
			moved += old.size
		}
	}
	return s.flushWithRoom(spaceToFree)
}
