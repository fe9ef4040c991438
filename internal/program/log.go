package program

import (
	"bytes"
	"context"
	"log/slog"
	"sync"
	"time"

	"golang.org/x/time/rate"
)

const (
	longestLine    = 2 << 10
	linesPerSecond = 20
	burstOfLines   = 200
)

func newLimiter() *rate.Limiter { return rate.NewLimiter(linesPerSecond, burstOfLines) }

// lineLog turns a child's output into log records. It cuts long lines, and counts those that come too fast.
type lineLog struct {
	log     *slog.Logger
	limiter *rate.Limiter
	level   slog.Level
	message string

	mu         sync.Mutex
	line, last []byte
	dropped    int
	reporting  *time.Timer
}

func (l *lineLog) Write(text []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	allowed := true
	for piece := range bytes.Lines(text) {
		l.line = append(l.line, piece[:min(len(piece), longestLine-len(l.line))]...)
		if piece[len(piece)-1] == '\n' {
			allowed = l.endLine(allowed)
		}
	}
	return len(text), nil
}

// endLine reports whether the limit is still worth asking, which costs more than a short line does.
func (l *lineLog) endLine(allowed bool) bool {
	line := bytes.TrimRight(l.line, "\r\n")
	if l.line = l.line[:0]; len(line) == 0 {
		return allowed
	}
	l.last = append(l.last[:0], line...)
	if !l.log.Enabled(context.Background(), l.level) {
		return allowed
	}
	if allowed && l.limiter.Allow() {
		l.log.Log(context.Background(), l.level, l.message, "text", string(line))
		return true
	}
	if l.dropped++; l.dropped == 1 {
		l.reporting = time.AfterFunc(5*time.Second, l.report)
	}
	return false
}

func (l *lineLog) report() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.dropped > 0 {
		l.reporting.Stop()
		l.log.Warn("plugin prints too much for the log", "dropped_lines", l.dropped)
		l.dropped = 0
	}
}

func (l *lineLog) close() {
	_, _ = l.Write([]byte{'\n'})
	l.report()
}

func (l *lineLog) lastLine() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return string(l.last)
}
